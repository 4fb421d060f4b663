"""The command line of the scripts that write generated files, and check that those have not drifted."""

import argparse
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def update(description: str | None, generate: Callable[[], Mapping[str, str]], target: str) -> int:
    """`generate` gives each file's text by its path in the checkout. `target` is make's, for the message."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if a file has drifted")
    check = parser.parse_args().check
    stale = {
        name: text
        for name, text in generate().items()
        if not (ROOT / name).exists() or (ROOT / name).read_text() != text
    }
    for name, text in stale.items():
        if check:
            print(f"{name} does not match its source: run `make {target}`", file=sys.stderr)
        else:
            (ROOT / name).write_text(text)
    return int(check and bool(stale))
