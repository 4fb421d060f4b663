"""From floats to blocks, with the bytes of ggml's quantisers on finite input."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm.formats import ggml_quantizer
from q8mm.formats.arrays import as_floats
from q8mm.formats.blocks import Blocks, Floats, slabs
from q8mm.formats.description import Format, get_format
from q8mm.formats.tensor import QTensor
from q8mm.tools.process import usable_cores

_NIBBLES = 16  # bytes of them in a block of the 4- and 5-bit formats
_LOW_NIBBLE = 0x0F
_FIFTH_BIT = 0x10
_ITEMS = {4: np.uint32, 16: np.complex128}  # by size; they are only copied, never computed with


def quantize(array: ArrayLike, format: str | Format = "q8_0") -> QTensor:
    """Quantise along the last axis, after rounding to float32.

    A block that holds NaN or Inf, or whose scale overflows fp16, gets a scale that is not finite.
    """
    return quantize_floats(as_floats(array), get_format(format))


def quantize_floats(values: NDArray[Any], spec: Format) -> QTensor:
    """The same for what came from `as_floats`."""
    *leading, k = values.shape
    data = np.empty((*leading, spec.row_bytes(k)), np.uint8)
    blocks = data.view(spec.layout)
    values = values.reshape(*blocks.shape, spec.block)
    fill = _OURS.get(spec.name, ggml_quantizer.quantize_blocks)

    @np.errstate(all="ignore")
    def fill_slab(slab: tuple[int | slice, ...]) -> None:
        fill(spec, np.ascontiguousarray(values[slab], np.float32).reshape(-1), blocks[slab].reshape(-1))

    parts = list(slabs(blocks.shape, spec.block))
    if parts[1:] and spec.name not in _OURS:  # ggml's search is slow, and does not hold the GIL.
        with ThreadPoolExecutor(usable_cores(), thread_name_prefix="q8mm-quantize") as threads:
            list(threads.map(fill_slab, parts))
    else:
        list(map(fill_slab, parts))
    return QTensor(spec, data)


def _evenly(spec: Format, x: Floats, blocks: Blocks) -> None:
    """Fill blocks whose codes are evenly spaced up to the largest value, from a flat array."""
    block, zero_point, top_code = spec.block, spec.quants.zero_point, (1 << spec.quants.bits) - 1
    if spec.quants.bits == 8:
        # As integers, magnitudes keep their order, with NaN on top, and NumPy reduces them faster.
        magnitudes = np.abs(x).view(np.int32)
        d = np.maximum.reduceat(magnitudes, np.arange(0, x.size, block)).view(np.float32) / 127
    elif "m" in spec.fields:
        low, high = _ends(x, block)
        blocks["m"], d = low, (high - low) / top_code
        lows = low.repeat(block)
        x = np.subtract(x, lows, out=lows)
    else:
        d = (_peak(x, block) + 0) / -zero_point  # adding 0 turns -0 into the +0 that ggml starts from
    blocks["d"] = d

    inverse = 1 / d
    inverse[d == 0] = 0
    scaled = inverse.repeat(block)
    scaled *= x
    if spec.quants.bits == 8:
        # With its last bit set, a tie lies just beyond the half, so it rounds away from zero.
        # No other value crosses a half.
        bits = scaled.view(np.uint32)
        bits |= 1
        codes = np.rint(scaled, out=scaled).astype(np.int8).view(np.uint8)
    else:
        scaled += zero_point + 0.5
        codes = scaled.astype(np.uint8)
        if zero_point:  # Only the negated peak gets beyond the top, and only by one.
            codes -= (codes > top_code).view(np.uint8)
    codes = codes.reshape(-1, block)
    # Where d or 1/d is not finite, C leaves the cast undefined. Take what x86 gives.
    usable = np.isfinite(d * inverse)
    if not usable.all():
        codes[~usable] = 0
    if "s" in spec.fields:
        blocks["s"] = np.einsum("bj->b", codes.view(np.int8).astype(np.float32)) * d
    _pack(spec, codes, blocks)


def _q8_k(spec: Format, x: Floats, blocks: Blocks) -> None:
    """The first value of the largest magnitude becomes -127, and ties round to even."""
    rows, peak = x.reshape(-1, spec.block), _peak(x, spec.block)
    inverse = -127 / peak
    d = np.where(peak == 0, 0, 1 / inverse)
    scaled = np.rint(rows * inverse[:, None])
    scaled[~np.isfinite(d * inverse)] = 0
    blocks["d"], blocks["qs"] = d, scaled
    blocks["bsums"] = np.einsum("bij->bi", scaled.reshape(*blocks["bsums"].shape, -1))


_OURS = dict.fromkeys(("q8_0", "q4_0", "q5_0", "q4_1", "q5_1", "q8_1"), _evenly) | {"q8_K": _q8_k}


def _pack(spec: Format, codes: NDArray[np.uint8], blocks: Blocks) -> None:
    """Store (B, 32) codes in B blocks. NumPy is slow over short rows, so each step takes the whole array."""
    if spec.quants.bits == 8:
        blocks["qs"] = codes.view(np.int8)
        return
    if spec.quants.bits == 5:
        _as_item(blocks["qh"])[...] = np.packbits(codes & _FIFTH_BIT, bitorder="little").view(np.uint32)
    # Pair each code with the one 16 further on. The second half of each block's pairs is then left unused.
    flat = codes.reshape(-1)
    pairs = (flat[:-_NIBBLES] & _LOW_NIBBLE) | (flat[_NIBBLES:] * np.uint8(1 << 4))
    _as_item(blocks["qs"])[...] = pairs.view(_ITEMS[_NIBBLES])[::2]


def _as_item(field: NDArray[np.uint8]) -> NDArray[Any]:
    return field.view(_ITEMS[field.shape[-1]])[..., 0]


def _ends(x: Floats, block: int) -> tuple[Floats, Floats]:
    """The least and the greatest of each block."""
    low, high = _farthest(x, block)
    if (odd := np.flatnonzero(~((low < 0) & (high > 0)))).size:
        rows = x.reshape(-1, block)[odd]
        low[odd], high[odd] = _first(rows, rows.argmin(axis=1)), _first(rows, rows.argmax(axis=1))
    return low, high


def _peak(x: Floats, block: int) -> Floats:
    """The first value of the largest magnitude in each block."""
    low, high = _farthest(x, block)
    peak = np.where(abs(low) > abs(high), low, high)
    if (odd := np.flatnonzero(~(abs(low + high) > 0))).size:
        rows = x.reshape(-1, block)[odd]
        peak[odd] = _first(rows, np.abs(rows).argmax(axis=1))
    return peak


def _farthest(x: Floats, block: int) -> tuple[Floats, Floats]:
    """Each block's largest negative and largest positive value, if it has both signs. A NaN is the largest.

    NumPy finds these among the bits five times as fast as it finds an argmax, which is left for odd blocks.
    """
    starts = np.arange(0, x.size, block)
    low, high = (np.maximum.reduceat(x.view(bits), starts).view(np.float32) for bits in (np.uint32, np.int32))
    return low, high


def _first(rows: Floats, places: NDArray[np.intp]) -> Floats:
    """One value of each row, found by argmax or argmin.

    Those find a NaN if there is one. Otherwise they find, as ggml does, the first of equals, which decides
    between x and -x, and between 0 and -0.
    """
    return rows[np.arange(len(rows)), places]
