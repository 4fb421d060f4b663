#!/bin/sh
# The gate. It needs Python 3.11+, make and git, and installs everything else.
set -eu
cd "$(dirname "$0")/.."

make lint
make test
make cov
make mutate-few
ci/wheel.sh
