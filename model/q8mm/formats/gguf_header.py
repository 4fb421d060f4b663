"""The header of one GGUF file.

`gguf.GGUFReader` takes seconds over a tokenizer and trusts every count, so the header is walked here,
with each length held against the size of the file. The `gguf` package supplies the table of types.
"""

import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from q8mm.errors import ModelFileError

_MAGIC = b"GGUF"
_VERSIONS = (2, 3)
_DEFAULT_ALIGNMENT = 32
_MAX_DIMENSIONS = 16  # ggml stops at 4, but other writers do not.
_MAX_NESTING = 8
_STRING, _ARRAY = 8, 9
_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")
_SMALLEST_KEY_VALUE = 8 + 4 + 1
_SMALLEST_TENSOR_ENTRY = 8 + 4 + 4 + 8

_OTHER_KINDS = {
    b"version https://git-lfs": "is a Git LFS pointer, not the model: fetch it with `git lfs pull`",
    b"lmgg": "is in the old ggml format (as whisper.cpp's models are), not GGUF",
    b"tjgg": "is in the old GGJT format, not GGUF",
    b"PK\x03\x04": "is a zip archive (perhaps a PyTorch checkpoint), not GGUF",
    b"<": "is a web page (perhaps from a failed download), not GGUF",
}


@dataclass(frozen=True)
class TensorEntry:
    name: str
    ggml_type: int
    shape: tuple[int, ...]
    """In NumPy's order, the reverse of ggml's."""
    offset: int
    """From the start of the file's data."""


@dataclass(frozen=True)
class Header:
    path: Path
    content: mmap.mmap
    metadata: dict[str, Any]
    entries: list[TensorEntry]
    data_start: int
    alignment: int


def read_header(path: Path) -> Header:
    """Map the file and read its header."""
    try:
        if path.exists() and not path.is_file():
            raise ModelFileError(f"{path} is {'a directory' if path.is_dir() else 'no regular file'}")
        with path.open("rb") as file:
            _check_kind(path, file.read(32))
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ModelFileError(f"cannot open {path}: {error.strerror}") from error
    return _Cursor(path, content).header()


def _check_kind(path: Path, head: bytes) -> None:
    if head.startswith(_MAGIC):
        return
    if not head:
        raise ModelFileError(f"{path} is empty")
    if _MAGIC.startswith(head):
        raise ModelFileError(f"{path} is truncated: it has only {len(head)} bytes")
    if head[8:10] == b'{"':
        raise ModelFileError(f"{path} is a safetensors file, not GGUF")
    kinds = (kind for start, kind in _OTHER_KINDS.items() if head.startswith(start))
    raise ModelFileError(f"{path} {next(kinds, f'is not a GGUF file: it starts with {head[:8]!r}')}")


class _Cursor:
    def __init__(self, path: Path, content: mmap.mmap) -> None:
        self._path = path
        self._content = content
        self._position = len(_MAGIC)

    def header(self) -> Header:
        self._version()
        tensor_count = self._count("tensors", _SMALLEST_TENSOR_ENTRY)
        metadata: dict[str, Any] = {}
        for _ in range(self._count("metadata keys", _SMALLEST_KEY_VALUE)):
            key = self._string()
            if key in metadata:
                raise self._corrupt(f"the metadata key {key[:80]!r} occurs twice")
            metadata[key] = self._value(self._scalar("I"))
        entries: dict[str, TensorEntry] = {}
        for _ in range(tensor_count):
            entry = self._entry()
            if entries.setdefault(entry.name, entry) is not entry:
                raise self._corrupt(f"the tensor {entry.name[:80]!r} occurs twice")
        alignment = metadata.get("general.alignment", _DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment < 1:
            raise self._corrupt(f"its alignment is {alignment!r}")
        data_start = self._position + -self._position % alignment
        return Header(self._path, self._content, metadata, list(entries.values()), data_start, alignment)

    def _version(self) -> None:
        version = self._scalar("I")
        if version and not version & 0xFFFF:
            raise ModelFileError(
                f"{self._path} is big-endian, and q8mm reads little-endian GGUF only: "
                "convert a copy with `gguf-convert-endian FILE little`"
            )
        if version not in _VERSIONS:
            raise ModelFileError(f"{self._path} is GGUF version {version}, and q8mm reads versions 2 and 3")

    def _entry(self) -> TensorEntry:
        name = self._string()
        dimensions = self._scalar("I")
        if dimensions > _MAX_DIMENSIONS:
            raise self._corrupt(f"the tensor {name[:80]!r} claims {dimensions} dimensions")
        sizes = [self._scalar("Q") for _ in range(dimensions)] or [1]
        return TensorEntry(name, self._scalar("I"), tuple(reversed(sizes)), self._scalar("Q"))

    def _value(self, kind: int, depth: int = 0) -> Any:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._scalar(self._code(kind))
        if depth == _MAX_NESTING:
            raise self._corrupt(f"its metadata nests arrays over {_MAX_NESTING} deep")
        kind = self._scalar("I")
        if kind == _STRING:
            return self._strings(self._count("strings in an array", _LENGTH.size))
        if kind == _ARRAY:
            return [self._value(kind, depth + 1) for _ in range(self._count("arrays in an array", 12))]
        dtype = np.dtype("<" + self._code(kind))
        count = self._count("numbers in an array", dtype.itemsize)
        return np.frombuffer(self._content, dtype, count, self._advance(count * dtype.itemsize))

    def _code(self, kind: int) -> str:
        if kind not in _SCALARS:
            raise self._corrupt(f"a metadata value has the unknown type {kind}")
        return _SCALARS[kind]

    def _strings(self, count: int) -> list[str]:
        # A tokenizer holds some 10^5 strings, so this loop keeps to locals.
        content, position, length_at = self._content, self._position, _LENGTH.unpack_from
        last_length = len(content) - _LENGTH.size
        strings = []
        for _ in range(count):
            if position > last_length or (length := length_at(content, position)[0]) > last_length - position:
                break
            start = position + 8
            position = start + length
            strings.append(content[start:position].decode(errors="replace"))
        self._position = position
        if len(strings) < count:
            self._string()  # raises, with the numbers
        return strings

    def _string(self) -> str:
        start = self._advance(self._count("bytes in a string", 1))
        return self._content[start : self._position].decode(errors="replace")

    def _count(self, what: str, least_bytes_each: int) -> int:
        count: int = self._scalar("Q")
        if count * least_bytes_each > len(self._content) - self._position:
            raise ModelFileError(
                f"{self._path} is truncated or corrupt: its header claims {count:,} {what}, "
                f"more than fit in its {len(self._content):,} bytes"
            )
        return count

    def _scalar(self, code: str) -> Any:
        code = "<" + code
        return struct.unpack_from(code, self._content, self._advance(struct.calcsize(code)))[0]

    def _advance(self, size: int) -> int:
        start = self._position
        self._position += size
        if self._position > len(self._content):
            raise ModelFileError(
                f"{self._path} is truncated: it ends inside its header, after {len(self._content):,} bytes"
            )
        return start

    def _corrupt(self, cause: str) -> ModelFileError:
        return ModelFileError(f"{self._path} is corrupt: {cause}")
