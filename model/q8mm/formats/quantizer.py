"""ggml's reference quantisers, equal to them in every bit on finite input."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm.formats.blocks import Blocks, Floats, pack_codes, slabs
from q8mm.formats.description import BLOCK, Format, get_format
from q8mm.formats.tensor import QTensor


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
            floats = np.ascontiguousarray(values[slab], np.float32).reshape(-1)
            _quantize_blocks(spec, floats, blocks[slab].reshape(-1))
    return QTensor(spec, data)


def _quantize_blocks(spec: Format, x: Floats, blocks: Blocks) -> None:
    """Fill B blocks from 32*B values."""
    top_code = (1 << spec.bits) - 1
    if spec.bits == 8:
        # As integers, magnitudes keep their order, with NaN on top, and NumPy reduces them faster.
        magnitudes = np.abs(x).view(np.int32)
        d = np.maximum.reduceat(magnitudes, np.arange(0, x.size, BLOCK)).view(np.float32) / 127
    elif spec.has_min:
        blocks["m"] = low = _pick(x, x.reshape(-1, BLOCK).argmin(axis=1))
        d = (_pick(x, x.reshape(-1, BLOCK).argmax(axis=1)) - low) / top_code
        x = x - low.repeat(BLOCK)
    else:
        peak = _pick(x, np.abs(x).reshape(-1, BLOCK).argmax(axis=1))
        d = (peak + 0) / -spec.zero_point  # adding 0 turns -0 into the +0 that ggml starts from
    blocks["d"] = d

    inverse = 1 / d
    inverse[d == 0] = 0
    scaled = inverse.repeat(BLOCK)
    scaled *= x
    if spec.bits == 8:
        # With its last bit set, a tie lies just beyond the half, so it rounds away from zero.
        # No other value crosses a half.
        bits = scaled.view(np.uint32)
        bits |= 1
        codes = np.rint(scaled, out=scaled).astype(np.int8).view(np.uint8)
    else:
        scaled += spec.zero_point + 0.5
        codes = scaled.astype(np.uint8)
        codes -= (codes > top_code).view(np.uint8)  # only the negated peak gets there, and only by one
    codes = codes.reshape(-1, BLOCK)
    # Where d or 1/d is not finite, C leaves the cast undefined. Take what x86 gives.
    usable = np.isfinite(d * inverse)
    if not usable.all():
        codes[~usable] = 0
    if spec.has_sum:
        blocks["s"] = np.einsum("bj->b", codes.view(np.int8).astype(np.float32)) * d
    pack_codes(spec, codes, blocks)


def _pick(x: Floats, places: NDArray[np.intp]) -> Floats:
    """One value of each block, found by argmax or argmin.

    Those find a NaN if there is one. Otherwise they find, as ggml does, the first of equals, which decides
    between x and -x, and between 0 and -0.
    """
    return x.take(np.arange(0, x.size, BLOCK) + places)
