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

_SHARD_NAME = re.compile(r"(?P<stem>.*)-\d{5}(?P<of>-of-)\d{5}(?P<suffix>\.gguf)", re.IGNORECASE | re.DOTALL)
_BY_GGML_TYPE = {spec.ggml_type: spec for spec in FORMATS.values()}
_WEIGHT_TYPES = [spec.name.upper() for spec in FORMATS.values() if spec.holds_weights]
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
    """Whether q8mm multiplies by it: its type is one of weights, and its rows are whole blocks."""

    @property
    def spans_rows(self) -> bool:
        """Whether it is left out only because its rows are not whole blocks, as in some convolutions."""
        return self.type in _WEIGHT_TYPES and not self.supported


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
            _check_places(shard)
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
            info = self.tensors[name]
            if info.spans_rows:
                raise UnsupportedTensorError(
                    f"{name} in {self.paths[0]} is {info.type} of shape {info.shape}, so its blocks span rows"
                )
            raise UnsupportedTensorError(
                f"{name} in {self.paths[0]} is {info.type}, and q8mm takes only {', '.join(_WEIGHT_TYPES)}"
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
    path = given.path.with_name(f"{name['stem']}-{index + 1:05}{name['of']}{count:05}{name['suffix']}")
    if not path.exists():
        raise ModelFileError(f"shard {index + 1} of {count} is missing: there is no {path}")
    shard = given if path == given.path else read_header(path)
    place = shard.metadata.get("split.no"), shard.metadata.get("split.count")
    if not all(isinstance(number, int) for number in place) or place != (index, count):
        raise ModelFileError(f"{path} is named as shard {index + 1} of {count}, but its header disagrees")
    return shard


def _check_places(shard: Header) -> None:
    """Each tensor must lie in the file, aligned and apart from the others. Else it would read as garbage."""
    end, before = 0, ""
    for entry in sorted(shard.entries, key=lambda entry: entry.offset):
        type_name, block, block_bytes = _type(entry.ggml_type)
        if prod(entry.shape) % block or prod(size or 1 for size in entry.shape) > _MAX_VALUES:
            raise ModelFileError(
                f"{shard.path} is corrupt: {entry.name!r} cannot be {type_name} of shape {entry.shape}"
            )
        if 0 in entry.shape:
            continue
        if entry.offset % shard.alignment:
            raise ModelFileError(
                f"{shard.path} is corrupt: {entry.name!r} starts at offset {entry.offset:,}, "
                f"which is no multiple of its alignment of {shard.alignment}"
            )
        if entry.offset < end:
            raise ModelFileError(f"{shard.path} is corrupt: {entry.name!r} overlaps {before!r}")
        # A type of unknown size takes at least a byte.
        end, before = entry.offset + max(prod(entry.shape) // block * block_bytes, 1), entry.name
        if shard.data_start + end > len(shard.content):
            raise ModelFileError(
                f"{shard.path} is truncated: it has {len(shard.content):,} bytes, "
                f"and {entry.name!r} of shape {entry.shape} ends at byte {shard.data_start + end:,}"
            )


def _map_tensor(shard: Header, entry: TensorEntry) -> tuple[TensorInfo, QTensor | None]:
    type_name, block, _ = _type(entry.ggml_type)
    *leading, k = entry.shape
    info = TensorInfo(entry.name, type_name, entry.shape, type_name in _WEIGHT_TYPES and k % block == 0)
    if not info.supported:
        return info, None
    spec = _BY_GGML_TYPE[entry.ggml_type]
    byte_shape = (*leading, spec.row_bytes(k))
    size = prod(byte_shape)
    data = np.frombuffer(shard.content, np.uint8, size, shard.data_start + entry.offset if size else 0)
    return info, QTensor(spec, data.reshape(byte_shape))


def _type(ggml_type: int) -> tuple[str, int, int]:
    """Its name, values a block and bytes a block."""
    if spec := _BY_GGML_TYPE.get(ggml_type):
        return spec.name.upper(), spec.block, spec.block_bytes
    import gguf  # slow, so not on `import q8mm`

    try:
        known = gguf.GGMLQuantizationType(ggml_type)
    except ValueError:  # newer than the gguf package: it can be listed, though not sized
        return f"type {ggml_type}", 1, 0
    return known.name, *gguf.GGML_QUANT_SIZES[known]
