"""Reads a model from huggingface.co for the converters, with NumPy alone."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray


def read_json(repository: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, name)).read_bytes())


def read_weights(repository: str) -> dict[str, NDArray[np.float32]]:
    """Every tensor as float32. The `safetensors` package cannot give bfloat16 to NumPy."""
    content = np.memmap(hf_hub_download(repository, "model.safetensors"), mode="r")
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    header = json.loads(content[8:data_start].tobytes())
    header.pop("__metadata__", None)
    weights = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        raw = content[data_start + start : data_start + end]
        if entry["dtype"] == "BF16":  # the upper half of a float32
            values = np.left_shift(raw.view("<u2"), 16, dtype=np.uint32).view(np.float32)
        else:
            values = raw.view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]])
        weights[name] = np.asarray(values, np.float32).reshape(entry["shape"])
    return weights
