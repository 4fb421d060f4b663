"""A GGUF model, whole or split, as a mapping of memory-mapped tensors."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from q8mm.errors import ModelFileError
from q8mm.formats.description import FORMATS
from q8mm.formats.gguf_header import Header, TensorEntry, read_header
from q8mm.formats.tensor import QTensor

_SHARD_NAME = re.compile(r"(?P<stem>.*)-\d{5}-of-\d{5}(?P<suffix>\.gguf)", re.IGNORECASE | re.DOTALL)
_BY_GGML_TYPE = {spec.ggml_type: spec for spec in FORMATS.values()}
_MAX_VALUES = 2**62


@dataclass(frozen=True)
class TensorInfo:
    """What a GGUF file says of a tensor, whatever its type."""

    name: str
    type: str
    """ggml's name for the type, such as `Q8_0`, `Q4_K` or `F32`."""
    shape: tuple[int, ...]
    """In NumPy's order: (N, K) for a matrix."""
    supported: bool
    """Whether q8mm multiplies by weights of this type."""


class UnsupportedTensorError(ModelFileError, KeyError):
    """The tensor is in the file, in a type that q8mm lacks. As a `KeyError`, it lets `in` and `get` work."""

    __str__ = ModelFileError.__str__  # KeyError would put the message in quotes


class GgufModel(Mapping[str, QTensor]):
    """The tensors of supported types, by name, in the file's order. `tensors` describes all of them."""

    def __init__(self, shards: Sequence[Header]) -> None:
        self.paths = tuple(shard.path for shard in shards)
        self.metadata: Mapping[str, Any] = MappingProxyType(shards[0].metadata)
        self._loaded: dict[str, QTensor] = {}
        infos: dict[str, TensorInfo] = {}
        for shard in shards:
            for entry in shard.entries:
                if entry.name in infos:
                    raise ModelFileError(
                        f"{shard.path} repeats the tensor {entry.name!r} of an earlier shard"
                    )
                infos[entry.name], tensor = _map_tensor(shard, entry)
                if tensor is not None:
                    self._loaded[entry.name] = tensor
        self.tensors: Mapping[str, TensorInfo] = MappingProxyType(infos)

    def __getitem__(self, name: str) -> QTensor:
        if name in self._loaded:
            return self._loaded[name]
        if name in self.tensors:
            supported = ", ".join(spec.name.upper() for spec in FORMATS.values() if spec.holds_weights)
            raise UnsupportedTensorError(
                f"{name} in {self.paths[0]} is {self.tensors[name].type}, and q8mm takes only {supported}"
            )
        nearest = "".join(
            f"; did you mean {n}?" for n in difflib.get_close_matches(str(name), self.tensors, 1)
        )
        raise KeyError(f"{self.paths[0]} has no tensor {name}{nearest}")

    def __contains__(self, name: object) -> bool:
        return name in self._loaded

    def __iter__(self) -> Iterator[str]:
        return iter(self._loaded)

    def __len__(self) -> int:
        return len(self._loaded)

    def __repr__(self) -> str:
        return f"GgufModel({str(self.paths[0])!r}, {len(self)} of {len(self.tensors)} tensors supported)"


def load_gguf(path: str | os.PathLike[str]) -> GgufModel:
    """Open a GGUF model, or a split one by the name of any shard, without reading its tensors."""
    given = read_header(Path(os.fsdecode(path)).expanduser())
    count = given.metadata.get("split.count", 1)
    if not isinstance(count, int):
        raise ModelFileError(f"{given.path} is corrupt: its split.count is {count!r}")
    if count <= 1:
        return GgufModel([given])
    model = GgufModel([_read_shard(given, index, count) for index in range(count)])
    expected = model.metadata.get("split.tensors.count", len(model.tensors))
    if not isinstance(expected, int) or expected != len(model.tensors):
        raise ModelFileError(
            f"the shards of {given.path} hold {len(model.tensors)} tensors, where the model has {expected}"
        )
    return model


def _read_shard(given: Header, index: int, count: int) -> Header:
    name = _SHARD_NAME.fullmatch(given.path.name)
    if name is None:
        raise ModelFileError(
            f"{given.path} is one of {count} shards, and the others can be found only from a name "
            f"such as model-00001-of-{count:05}.gguf"
        )
    path = given.path.with_name(f"{name['stem']}-{index + 1:05}-of-{count:05}{name['suffix']}")
    if not path.exists():
        raise ModelFileError(f"shard {index + 1} of {count} is missing: there is no {path}")
    shard = given if path == given.path else read_header(path)
    place = shard.metadata.get("split.no"), shard.metadata.get("split.count")
    if not all(isinstance(number, int) for number in place) or place != (index, count):
        raise ModelFileError(f"{path} is named as shard {index + 1} of {count}, but its header disagrees")
    return shard


def _map_tensor(shard: Header, entry: TensorEntry) -> tuple[TensorInfo, QTensor | None]:
    spec = _BY_GGML_TYPE.get(entry.ggml_type)
    if spec is None:
        type_name, block, block_bytes = _other_type(entry.ggml_type)
    else:
        type_name, block, block_bytes = spec.name.upper(), spec.block, spec.block_bytes
    *leading, k = entry.shape
    if k % block or prod(size or 1 for size in entry.shape) > _MAX_VALUES:
        raise ModelFileError(
            f"{shard.path} is corrupt: {entry.name} cannot be {type_name} of shape {entry.shape}"
        )
    byte_shape = (*leading, k // block * block_bytes)
    start, size = shard.data_start + entry.offset, prod(byte_shape)
    if size and start + size > len(shard.content):
        raise ModelFileError(
            f"{shard.path} is truncated: it has {len(shard.content):,} bytes, "
            f"and {entry.name} of shape {entry.shape} ends at byte {start + size:,}"
        )
    if spec is None or not spec.holds_weights:
        return TensorInfo(entry.name, type_name, entry.shape, supported=False), None
    data = np.frombuffer(shard.content, np.uint8, size, start if size else 0).reshape(byte_shape)
    return TensorInfo(entry.name, type_name, entry.shape, supported=True), QTensor(spec, data)


def _other_type(ggml_type: int) -> tuple[str, int, int]:
    """The name, values a block and bytes a block of a type that is not one of ours."""
    import gguf  # slow, so not on `import q8mm`

    try:
        known = gguf.GGMLQuantizationType(ggml_type)
    except ValueError:  # newer than the gguf package: it can be listed, though not sized
        return f"type {ggml_type}", 1, 0
    return known.name, *gguf.GGML_QUANT_SIZES[known]
