"""Bitmap-sparse Q8_0 weights, in the layout that the core reads. docs/sparse.md describes it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.description import BLOCK, FORMATS, Format
from q8mm.formats.tensor import QTensor

PANEL_ROWS = 32
RECORD_BLOCKS = 4
MAX_BYTES = (1 << 32) - 1

_RECORD_VALUES = RECORD_BLOCKS * BLOCK
_HEADER = np.dtype([("bytes", "<u2"), ("d", "<u2", RECORD_BLOCKS), ("bitmap", "u1", _RECORD_VALUES // 8)])
# A record with room for every quant and the pad byte.
_ROOMY = np.dtype([("header", _HEADER), ("quants", "i1", _RECORD_VALUES), ("pad", "u1")])
_ENTRY = np.dtype("<u4")


@dataclass(frozen=True, eq=False, repr=False)
class SparseTensor:
    """A Q8_0 matrix without its zero quants. Make one with `compress`."""

    data: NDArray[np.uint8]
    """The index, and then the records."""
    shape: tuple[int, int]

    spec: ClassVar[Format] = FORMATS["q8_0"]
    format: ClassVar[str] = "q8_0"
    ndim: ClassVar[int] = 2

    def __post_init__(self) -> None:
        n, k = self.shape
        self.spec.row_bytes(k)
        if self.data.dtype != np.uint8 or self.data.ndim != 1 or min(n, k) < 0:
            raise ValueError(
                f"sparse weights are a row of bytes, with a shape such as (N, K), not {self.shape}"
            )
        least = _index_bytes(n, k) + n * _records_per_row(k) * _HEADER.itemsize
        if not least <= self.nbytes <= MAX_BYTES:
            raise ValueError(
                f"sparse weights of shape {self.shape} take {least} to {MAX_BYTES} bytes, not {self.nbytes}"
            )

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
        """The tensor that was compressed, in every bit."""
        return self._rows(0, len(self))

    def dequantize(self) -> NDArray[np.float32]:
        return self.decompress().dequantize()

    def __getitem__(self, rows: slice) -> "SparseTensor":
        start, stop, step = rows.indices(len(self))
        if (start, stop, step) == (0, len(self), 1):
            return self
        return compress(self._rows(start, max(start, stop)) if step == 1 else self.decompress()[rows])

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"SparseTensor(shape={self.shape}, {self.nbytes} bytes)"

    def _rows(self, start: int, stop: int) -> QTensor:
        n, k = self.shape
        first = start - start % PANEL_ROWS
        tops = range(first, stop, PANEL_ROWS)
        blocks = np.empty((min(len(tops) * PANEL_ROWS, n - first), k // BLOCK), self.spec.layout)
        for top in tops:
            entries = self.data[top * self.stride :][: PANEL_ROWS * self.stride].view(_ENTRY)
            _unpack_panel(self.data, entries[: _records_per_row(k) + 1], blocks[top - first :][:PANEL_ROWS])
        return QTensor(self.spec, blocks.view(np.uint8))[start - first : stop - first]


def compress(w: QTensor | SparseTensor) -> SparseTensor:
    """Keep, for each block of a Q8_0 matrix, its scale, a bitmap, and the quants that are not zero."""
    if isinstance(w, SparseTensor):
        return w
    if not isinstance(w, QTensor):
        raise TypeError(f"compress takes a QTensor, not {type(w).__name__}: quantise first")
    if w.format != "q8_0" or w.ndim != 2:
        raise ValueError(f"only a q8_0 matrix can be compressed, not {w!r}")
    n, k = w.shape
    index = np.zeros((-(-n // PANEL_ROWS), PANEL_ROWS * _index_stride(k) // _ENTRY.itemsize), _ENTRY)
    parts, size = [index.reshape(-1).view(np.uint8)], index.nbytes
    for entries, top in zip(index, range(0, n, PANEL_ROWS), strict=True):
        records, offsets = _pack_panel(w.blocks[top : top + PANEL_ROWS])
        if size + records.size > MAX_BYTES:
            raise ValueError(f"{w!r} compresses to more than the limit of {MAX_BYTES} bytes")
        entries[: offsets.size] = size + offsets
        parts.append(records)
        size += records.size
    data = np.concatenate(parts)
    data.setflags(write=False)
    return SparseTensor(data, (n, k))


def smaller_of(w: QTensor) -> QTensor | SparseTensor:
    """`w`, compressed if it can be and if that makes it smaller."""
    if w.format != "q8_0" or w.ndim != 2:
        return w
    n, k = w.shape
    records = n * _records_per_row(k)
    # Half of all records have a pad byte.
    size = _index_bytes(n, k) + records * _HEADER.itemsize + records // 2 + np.count_nonzero(w.blocks["qs"])
    return compress(w) if size < min(w.nbytes, MAX_BYTES - records) else w


def _records_per_row(k: int) -> int:
    return -(-k // _RECORD_VALUES)


def _index_stride(k: int) -> int:
    return -(-(_records_per_row(k) + 1) * _ENTRY.itemsize // (2 * PANEL_ROWS)) * 2


def _index_bytes(n: int, k: int) -> int:
    return -(-n // PANEL_ROWS) * PANEL_ROWS * _index_stride(k)


def _bytes_kept(present: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which bytes of each roomy record are stored, given which of its quants are."""
    kept = np.ones((*present.shape[:-1], _ROOMY.itemsize), np.bool_)
    kept[..., _HEADER.itemsize : -1] = present
    kept[..., -1] = np.count_nonzero(present, axis=-1) % 2
    return kept


def _pack_panel(blocks: NDArray[np.void]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The records, column by column, with the offset of each column and of the end."""
    rows, count = blocks.shape
    columns = _records_per_row(count * BLOCK)
    padded = np.zeros((rows, columns * RECORD_BLOCKS), blocks.dtype)
    padded[:, :count] = blocks
    grouped = padded.reshape(rows, columns, RECORD_BLOCKS).swapaxes(0, 1)
    records = np.zeros((columns, rows), _ROOMY)
    records["quants"] = grouped["qs"].reshape(columns, rows, _RECORD_VALUES)
    present = records["quants"] != 0
    kept = _bytes_kept(present)
    sizes = np.count_nonzero(kept, axis=-1)
    records["header"]["bytes"] = sizes
    records["header"]["d"] = grouped["d"].view("<u2")
    records["header"]["bitmap"] = np.packbits(present, axis=-1, bitorder="little")
    return records.view(np.uint8).reshape(kept.shape)[kept], np.append(0, np.cumsum(sizes.sum(axis=1)))


def _unpack_panel(data: NDArray[np.uint8], entries: NDArray[np.uint32], blocks: NDArray[np.void]) -> None:
    rows, count = blocks.shape
    columns = len(entries) - 1
    records = np.zeros((columns, rows), _ROOMY)
    at = entries[:-1].astype(np.int64)
    for row in range(rows):
        header = data.take(at[:, None] + np.arange(_HEADER.itemsize), mode="clip").view(_HEADER)[:, 0]
        records["header"][:, row] = header
        at += header["bytes"]
    headers = records["header"].copy()
    kept = _bytes_kept(np.unpackbits(headers["bitmap"], axis=-1, bitorder="little").view(np.bool_))
    if entries[-1] > data.size or (at != entries[1:]).any() or (headers["bytes"] != kept.sum(axis=-1)).any():
        raise ValueError("the sparse weights are malformed: their index, lengths and bitmaps do not agree")
    records.view(np.uint8).reshape(kept.shape)[kept] = data[entries[0] : entries[-1]]
    width = columns * RECORD_BLOCKS
    blocks["d"] = headers["d"].swapaxes(0, 1).reshape(rows, width)[:, :count].view("<f2")
    blocks["qs"] = records["quants"].swapaxes(0, 1).reshape(rows, width, BLOCK)[:, :count]
