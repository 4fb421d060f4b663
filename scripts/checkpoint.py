"""What all converters share: reading a model from huggingface.co with NumPy alone, and the command line."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from q8mm.commands.main import exit_status
from q8mm.tools.outputs import OutputKind

Weight = NDArray[np.float32]

QUANTISED = ("q8_0", "q4_0", "q5_0", "q4_1", "q5_1")


def read_json(repository: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, name)).read_bytes())


def read_weights(repository: str) -> Iterator[tuple[str, Weight]]:
    """Every tensor as float32. The `safetensors` package cannot give bfloat16 to NumPy."""
    content = np.memmap(hf_hub_download(repository, "model.safetensors"), mode="r")
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:data_start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        raw = content[data_start + start : data_start + end]
        if entry["dtype"] == "BF16":  # the upper half of a float32
            values = np.left_shift(raw.view("<u2"), 16, dtype=np.uint32).view(np.float32)
        else:
            values = raw.view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
        yield name, np.asarray(values, np.float32).reshape(entry["shape"])


def new_parser(description: str | None, default_name: str, formats: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output", type=Path, nargs="?", help=f"default: {default_name}")
    parser.add_argument(
        "--format", type=str.lower, default="q8_0", choices=formats, help="of the matrices (default: q8_0)"
    )
    return parser


def write(kind: OutputKind, output: Path, convert: Callable[[Path], None]) -> None:
    """Let `convert` fill `output`, and exit."""

    def command() -> int:
        with kind.writing(output) as draft:
            convert(draft)
        print(f"wrote {output}")
        return 0

    sys.exit(exit_status(Path(sys.argv[0]).name, command))
