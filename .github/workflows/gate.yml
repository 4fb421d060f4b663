name: gate

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      # Only the tools are kept between runs, so that every run builds its own simulators.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/q8mm/conda
            ~/.cache/q8mm/downloads
          key: tools-${{ hashFiles('model/q8mm/tools/locks/*.json') }}
      - run: ci/gate.sh
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: build/junit.xml
          if-no-files-found: ignore
