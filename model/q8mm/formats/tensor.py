"""A quantised tensor: ggml's own bytes, with a format and a shape."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.arrays import Quantized, refuse_mask
from q8mm.formats.blocks import Blocks, slabs
from q8mm.formats.description import Format, get_format

_HASHED_BYTES = 64


@dataclass(frozen=True, eq=False, repr=False)
class QTensor(Quantized):
    """Rows of blocks. Make one with `quantize`, `from_bytes` or `load_gguf`."""

    spec: Format
    data: NDArray[np.uint8]
    """Read-only, shaped `(*shape[:-1], row_bytes)`. Each row is contiguous; the other strides are free."""

    def __post_init__(self) -> None:
        data = self.data
        if data.dtype != np.uint8 or data.ndim == 0 or data.shape[-1] % self.spec.block_bytes:
            raise ValueError(
                f"{self.format} data is uint8 in rows of whole {self.spec.block_bytes}-byte blocks, "
                f"not {data.dtype} of shape {data.shape}"
            )
        data = data.view(np.ndarray) if data.strides[-1] == 1 else np.array(data, order="C")
        data.setflags(write=False)
        object.__setattr__(self, "data", data)

    @property
    def format(self) -> str:
        return self.spec.name

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape in values, not in bytes."""
        shape = self.data.shape
        return (*shape[:-1], shape[-1] // self.spec.block_bytes * self.spec.block)

    @property
    def ndim(self) -> int:
        return self.data.ndim

    @property
    def nbytes(self) -> int:
        return self.data.size

    @cached_property
    def blocks(self) -> Blocks:
        """The same memory as a structured array of blocks, in rows. `["d"]` are the scales."""
        return self.data.view(self.spec.layout)

    def tobytes(self) -> bytes:
        return self.data.tobytes()

    def dequantize(self) -> NDArray[np.float32]:
        """The values as float32, equal to ggml's in every bit."""
        blocks = self.blocks
        values = np.empty((*blocks.shape, self.spec.block), np.float32)
        with np.errstate(all="ignore"):
            for slab in slabs(blocks.shape, self.spec.block):
                values[slab] = self.spec.dequantize(blocks[slab])
        return values.reshape(self.shape)

    def reshape_rows(self) -> "QTensor":
        """All the rows as one matrix. Like NumPy's `reshape`, it copies only if the strides force it to."""
        if self.data.ndim == 2:
            return self
        *leading, row_bytes = self.data.shape
        return QTensor(self.spec, self.data.reshape(prod(leading), row_bytes))

    def __getitem__(self, index: Any) -> "QTensor":
        """Index the leading axes as NumPy does. Rows stay whole."""
        leading = index if isinstance(index, tuple) else (index,)
        if leading and isinstance(leading[-1], slice) and leading[-1] == slice(None):
            leading = leading[:-1]
        ellipsis = any(part is Ellipsis for part in leading)
        if ellipsis and leading[-1] is not Ellipsis:
            raise IndexError("a QTensor is indexed by its leading axes, so `...` may only come last")
        if sum(part is not None and part is not Ellipsis for part in leading) >= self.ndim:
            raise IndexError(f"the last axis of {self!r} is packed in blocks and cannot be indexed")
        return QTensor(self.spec, self.data[(*leading, slice(None))])

    def __eq__(self, other: object) -> Any:
        """Two tensors are equal if their formats, shapes and bytes are."""
        if isinstance(other, QTensor):
            return self.spec is other.spec and np.array_equal(self.data, other.data)
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash((self.format, self.shape, self.data.flat[:_HASHED_BYTES].tobytes()))

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return QTensor, (self.spec, self.data)

    def __repr__(self) -> str:
        return f"QTensor({self.format}, shape={self.shape})"


def from_bytes(raw: Any, format: str | Format, shape: int | Sequence[int]) -> QTensor:
    """Take ggml's bytes as they are, from any buffer. Contiguous memory is shared, not copied."""
    spec = get_format(format)
    try:
        sizes = tuple(operator.index(size) for size in np.atleast_1d(np.array(shape, object)))
    except TypeError:
        raise TypeError(f"a shape is made of integers, not {shape!r}") from None
    if not sizes or min(sizes) < 0:
        raise ValueError(f"a shape needs at least one size and no negative one, not {sizes}")
    refuse_mask(raw)
    try:
        view = memoryview(raw)
    except TypeError:
        raise TypeError(f"expected bytes or another buffer, not {type(raw).__name__}") from None
    byte_shape = (*sizes[:-1], spec.row_bytes(sizes[-1]))
    if view.nbytes != prod(byte_shape):
        raise ValueError(
            f"{spec.name} of shape {sizes} takes {prod(byte_shape)} bytes, but the buffer has {view.nbytes}"
        )
    data = np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
    return QTensor(spec, data.reshape(byte_shape))
