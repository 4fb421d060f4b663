"""The figures of long runs, which are worth reading whether their tests pass or not."""

import json
from pathlib import Path

from q8mm.tools.paths import write_files


def keep(name, figures):
    write_files(Path(__file__).parents[2] / "build/synthesis", {f"{name}.json": json.dumps(figures).encode()})
    return figures
