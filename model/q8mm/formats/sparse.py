"""Bitmap-sparse Q8_0 weights, in the layout that the core reads. docs/sparse.md describes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.arrays import Quantized
from q8mm.formats.description import FORMATS, Format
from q8mm.formats.tensor import QTensor

PANEL_ROWS = 32
RECORD_BLOCKS = 4
MAX_BYTES = (1 << 32) - 1

_BLOCK = FORMATS["q8_0"].block
_RECORD_VALUES = RECORD_BLOCKS * _BLOCK
_HEADER = np.dtype([("bytes", "<u2"), ("d", "<u2", RECORD_BLOCKS), ("bitmap", "u1", _RECORD_VALUES // 8)])
# A record with room for every quant and the pad byte.
_ROOMY = np.dtype([("header", _HEADER), ("quants", "i1", _RECORD_VALUES), ("pad", "u1")])
_ENTRY = np.dtype("<u4")
_SLAB_RECORDS = 1 << 12  # keeps the temporaries small
_MALFORMED = "the sparse weights are malformed: their index, lengths and bitmaps do not agree"


@dataclass(frozen=True, eq=False, repr=False)
class SparseTensor(Quantized):
    """A Q8_0 matrix without its zero quants. Make one with `compress`."""

    data: NDArray[np.uint8]
    """Read-only: the index, and then the records."""
    shape: tuple[int, int]

    spec: ClassVar[Format] = FORMATS["q8_0"]
    format: ClassVar[str] = "q8_0"
    ndim: ClassVar[int] = 2

    def __post_init__(self) -> None:
        n, k = self.shape
        self.spec.row_bytes(k)
        if self.data.dtype != np.uint8 or self.data.ndim != 1 or min(n, k) < 0:
            raise ValueError(
                "sparse weights are a row of uint8 with a shape (N, K), "
                f"not {self.data.dtype} of shape {self.data.shape} with {self.shape}"
            )
        least = _index_bytes(n, k) + n * _records_per_row(k) * _HEADER.itemsize
        if not least <= self.nbytes <= MAX_BYTES:
            raise ValueError(
                f"sparse weights of shape {self.shape} take {least} to {MAX_BYTES} bytes, not {self.nbytes}"
            )
        if self.data.flags.writeable or not self.data.flags.c_contiguous:
            object.__setattr__(self, "data", _joined([self.data]))

    @property
    def nbytes(self) -> int:
        return self.data.size

    @property
    def stride(self) -> int:
        """For the core's register: a panel's index takes the room of 32 rows of this many bytes."""
        return _index_stride(self.shape[1])

    def tobytes(self) -> bytes:
        return self.data.tobytes()

    def decompress(self) -> QTensor:
        """The tensor that was compressed, in every bit. It is kept, since the CPU path needs it each time."""
        return self._dense

    def dequantize(self) -> NDArray[np.float32]:
        return self.decompress().dequantize()

    def __getitem__(self, rows: slice) -> "SparseTensor":
        if not isinstance(rows, slice):
            raise TypeError(f"sparse weights are indexed by a slice of rows, not by {type(rows).__name__}")
        start, stop, step = rows.indices(len(self))
        if (start, stop, step) == (0, len(self), 1):
            return self
        aligned = start % PANEL_ROWS == 0 and (stop % PANEL_ROWS == 0 or stop == len(self))
        if aligned and step == 1 and start < stop:
            return self._whole_panels(start, stop)
        return compress(self.decompress()[rows])

    def __eq__(self, other: object) -> Any:
        return self.decompress() == (other.decompress() if isinstance(other, SparseTensor) else other)

    def __hash__(self) -> int:
        return hash(self.decompress())

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self.data, self.shape)

    def __repr__(self) -> str:
        return f"SparseTensor(shape={self.shape}, {self.nbytes} bytes)"

    @cached_property
    def _dense(self) -> QTensor:
        n, k = self.shape
        blocks = np.empty((n, k // _BLOCK), self.spec.layout)
        entries = _entries(self.data, n, k)
        for panels, slab in _slabs(blocks):
            _unpack(self.data, entries[panels], slab)
        return QTensor(self.spec, blocks.view(np.uint8))

    def _whole_panels(self, start: int, stop: int) -> "SparseTensor":
        """The records stay as they are, and only the index changes. A large matmul is cut in this way."""
        n, k = stop - start, self.shape[1]
        entries = _entries(self.data[start * self.stride :], n, k)
        first, end = int(entries.min()), int(entries.max())
        if end > self.nbytes or end - first < n * _records_per_row(k) * _HEADER.itemsize:
            raise ValueError(_MALFORMED)
        index = np.zeros(_index_bytes(n, k), np.uint8)
        _entries(index, n, k)[...] = entries - first + index.size
        return SparseTensor(_joined([index, self.data[first:end]]), (n, k))


def compress(w: QTensor | SparseTensor) -> SparseTensor:
    """Keep, for each block of a Q8_0 matrix, its scale, a bitmap, and the quants that are not zero."""
    if isinstance(w, SparseTensor):
        return w
    if not isinstance(w, QTensor):
        raise TypeError(f"compress takes a QTensor, not {type(w).__name__}: quantise first")
    if w.format != "q8_0" or w.ndim != 2:
        raise ValueError(f"only a q8_0 matrix can be compressed, not {w!r}")
    n, k = w.shape
    index = np.zeros(_index_bytes(n, k), np.uint8)
    entries, parts, size = _entries(index, n, k), [index], index.size
    for panels, slab in _slabs(w.blocks):
        records, offsets = _pack(slab)
        if size + records.size > MAX_BYTES:
            raise ValueError(f"{w!r} compresses to more than the limit of {MAX_BYTES} bytes")
        entries[panels] = size + offsets
        parts.append(records)
        size += records.size
    return SparseTensor(_joined(parts), (n, k))


def zero_share(w: QTensor) -> float:
    """Of a Q8_0 tensor's quants."""
    scales = w.data.reshape(*w.blocks.shape, w.spec.block_bytes)[..., :-_BLOCK]
    kept = np.count_nonzero(w.data) - sum(np.count_nonzero(byte) for byte in np.moveaxis(scales, -1, 0))
    return 1 - int(kept) / max(w.blocks.size * _BLOCK, 1)


def gains(n: int, k: int, zeros: float) -> bool:
    """Whether a Q8_0 matrix with this share of zeros is smaller once compressed."""
    # As if every record had its pad byte.
    most = _index_bytes(n, k) + n * _records_per_row(k) * (_HEADER.itemsize + 1) + n * k * (1 - zeros)
    return most < min(n * SparseTensor.spec.row_bytes(k), MAX_BYTES)


def smaller_of(w: QTensor) -> QTensor | SparseTensor:
    """`w`, compressed if it can be and if that makes it smaller."""
    if w.format != "q8_0" or w.ndim != 2:
        return w
    n, k = w.shape
    return compress(w) if gains(n, k, zero_share(w)) else w


def _records_per_row(k: int) -> int:
    return -(-k // _RECORD_VALUES)


def _index_stride(k: int) -> int:
    return -(-(_records_per_row(k) + 1) * _ENTRY.itemsize // (2 * PANEL_ROWS)) * 2


def _index_bytes(n: int, k: int) -> int:
    return -(-n // PANEL_ROWS) * PANEL_ROWS * _index_stride(k)


def _entries(data: NDArray[np.uint8], n: int, k: int) -> NDArray[np.uint32]:
    """A view of the index: for each panel, the offset of each column of records and of the end."""
    rooms = data[: _index_bytes(n, k)].reshape(-1, PANEL_ROWS * _index_stride(k))
    return rooms.view(_ENTRY)[:, : _records_per_row(k) + 1]


def _joined(parts: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    data = np.concatenate(parts)
    data.setflags(write=False)
    return data


def _slabs(blocks: NDArray[np.void]) -> Iterator[tuple[slice, NDArray[np.void]]]:
    """Some panels of equal height at a time: their numbers, and a view shaped (panel, row, block)."""
    n, count = blocks.shape
    whole = n // PANEL_ROWS
    panels = blocks[: whole * PANEL_ROWS].reshape(whole, PANEL_ROWS, count)
    step = max(_SLAB_RECORDS * RECORD_BLOCKS // (PANEL_ROWS * max(count, 1)), 1)
    for first in range(0, whole, step):
        yield slice(first, min(first + step, whole)), panels[first : first + step]
    if n % PANEL_ROWS:
        yield slice(whole, None), blocks[None, whole * PANEL_ROWS :]


def _places_kept(present: NDArray[np.bool_], counts: NDArray[np.int64]) -> NDArray[np.intp]:
    """Which bytes of the roomy records are stored, given which of their quants are, and how many."""
    kept = np.ones((*counts.shape, _ROOMY.itemsize), np.bool_)
    kept[..., _HEADER.itemsize : -1] = present
    kept[..., -1] = counts % 2
    return np.flatnonzero(kept)  # Several times faster to index with than a mask without a pattern.


def _counts(headers: NDArray[np.void]) -> NDArray[np.int64]:
    counts: NDArray[np.int64] = np.bitwise_count(headers["bitmap"].view(np.uint64)).astype(np.int64)
    return counts[..., 0] + counts[..., 1]


def _record_bytes(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return _HEADER.itemsize + counts + counts % 2


def _pack(blocks: NDArray[np.void]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The records of a slab, and its panels' entries as offsets into them."""
    panels, rows, count = blocks.shape
    columns = _records_per_row(count * _BLOCK)
    padded = np.zeros((panels, rows, columns * RECORD_BLOCKS), blocks.dtype)
    padded.view(np.uint8)[..., : count * blocks.itemsize] = blocks.view(np.uint8)
    grouped = padded.reshape(panels, rows, columns, RECORD_BLOCKS).swapaxes(1, 2)
    records = np.zeros(grouped.shape[:-1], _ROOMY)
    headers = records["header"]
    records["quants"] = quants = grouped["qs"].reshape(*records.shape, _RECORD_VALUES)
    present = quants != 0
    headers["d"] = grouped["d"].view("<u2")
    headers["bitmap"] = np.packbits(present, bitorder="little").reshape(headers["bitmap"].shape)
    counts = _counts(headers)
    headers["bytes"] = sizes = _record_bytes(counts)
    steps = np.pad(sizes.sum(axis=-1), ((0, 0), (1, 0)))
    return records.view(np.uint8).take(_places_kept(present, counts)), steps.cumsum().reshape(steps.shape)


def _unpack(data: NDArray[np.uint8], entries: NDArray[np.uint32], blocks: NDArray[np.void]) -> None:
    panels, rows, count = blocks.shape
    columns = entries.shape[1] - 1
    starts = np.empty((panels, columns, rows), np.int64)
    at = entries[:, :-1].astype(np.int64)
    lengths = data[: data.size // 2 * 2].view("<u2")
    for row in range(rows):
        starts[..., row] = at
        at += lengths.take(at // 2, mode="clip")
    in_order = (at == entries[:, 1:]).all() and (entries[1:, 0] == entries[:-1, -1]).all()
    if not in_order or entries[0, 0] % 2 or entries[-1, -1] > data.size:
        raise ValueError(_MALFORMED)
    headers = data.take(starts[..., None] + np.arange(_HEADER.itemsize), mode="clip").view(_HEADER)[..., 0]
    counts = _counts(headers)
    if (headers["bytes"] != _record_bytes(counts)).any():
        raise ValueError(_MALFORMED)
    records = np.zeros(headers.shape, _ROOMY)
    present = np.unpackbits(headers["bitmap"], axis=-1, bitorder="little").view(np.bool_)
    records.reshape(-1).view(np.uint8)[_places_kept(present, counts)] = data[entries[0, 0] : entries[-1, -1]]
    shape = panels, rows, columns * RECORD_BLOCKS
    blocks["d"] = headers["d"].swapaxes(1, 2).reshape(shape)[..., :count].view("<f2")
    blocks["qs"] = records["quants"].swapaxes(1, 2).reshape(*shape, _BLOCK)[:, :, :count]
