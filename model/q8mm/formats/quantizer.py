"""ggml's reference quantisers, equal to them in every bit on finite input."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm.formats.blocks import Blocks, pack_codes, slabs
from q8mm.formats.description import BLOCK, Format, get_format
from q8mm.formats.tensor import QTensor

Floats = NDArray[np.float32]


def as_floats(array: ArrayLike) -> NDArray[Any]:
    """`array` as a NumPy array of some float type with at least one axis, not copied if it is one."""
    if isinstance(array, QTensor):
        raise TypeError(f"expected floats, but {array!r} is already quantised: call its dequantize() first")
    values = np.asarray(array)
    if values.dtype.kind in "iu" and isinstance(array, list | tuple):
        values = values.astype(np.float32)
    # Integer arrays are most often quants or packed bytes, which would give a wrong result in silence.
    if values.dtype.kind != "f" and "float" not in values.dtype.name:  # the name admits bfloat16
        given = f"an array of {values.dtype}" if values.ndim else type(array).__name__
        raise TypeError(f"expected an array of floats, not {given}")
    if values.ndim == 0:
        raise ValueError(f"expected rows of K values, not the scalar {values}")
    return values


def quantize(array: ArrayLike, format: str | Format = "q8_0") -> QTensor:
    """Quantise along the last axis, after rounding to float32.

    A block that holds NaN or Inf, or whose scale overflows fp16, gets a scale that is not finite.
    """
    spec = get_format(format)
    values = as_floats(array)
    *leading, k = values.shape
    data = np.empty((*leading, spec.row_bytes(k)), np.uint8)
    blocks = data.view(spec.layout)
    values = values.reshape(*blocks.shape, BLOCK)
    with np.errstate(all="ignore"):
        for slab in slabs(blocks.shape):
            floats = np.ascontiguousarray(values[slab], np.float32).reshape(-1, BLOCK)
            _quantize_blocks(spec, floats, blocks[slab].reshape(-1))
    return QTensor(spec, data)


def _quantize_blocks(spec: Format, x: Floats, blocks: Blocks) -> None:
    # argmax is quicker than max over short rows. It also picks a NaN if there is one, and else, as
    # ggml does, the first of equals, which decides between x and -x, and between 0 and -0.
    starts = np.arange(0, x.size, BLOCK)
    top_code = (1 << spec.bits) - 1
    if spec.has_min:
        low = x.take(starts + x.argmin(axis=1))
        d = (x.take(starts + x.argmax(axis=1)) - low) / top_code
        blocks["m"] = low
        x = x - low[:, None]
    else:
        peak = x.take(starts + np.abs(x).argmax(axis=1))
        # Adding 0 turns a peak of -0 into the +0 that ggml starts from.
        d = np.abs(peak) / 127 if spec.bits == 8 else (peak + 0) / -spec.zero_point
    blocks["d"] = d

    inverse = 1 / d
    inverse[d == 0] = 0
    scaled = x * inverse[:, None]
    if spec.bits == 8:
        # With its last bit set, a tie lies just beyond the half, so it rounds away from zero.
        # No other value crosses a half.
        scaled.view(np.uint32)[...] |= 1
        codes = np.rint(scaled, out=scaled).astype(np.int8).view(np.uint8)
    else:
        scaled += spec.zero_point + 0.5
        codes = scaled.astype(np.uint8)
        codes -= codes > top_code  # only the negated peak gets there, and only by one
    # Where d or 1/d is not finite, C leaves the cast undefined. Take what x86 gives.
    usable = np.isfinite(d * inverse)
    if not usable.all():
        codes[~usable] = 0
    if spec.has_sum:
        blocks["s"] = np.einsum("bj->b", codes.view(np.int8).astype(np.float32)) * d
    pack_codes(spec, codes, blocks)
