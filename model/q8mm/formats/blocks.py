"""Between arrays of blocks (of dtype `Format.layout`) and the quants in them."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.description import BLOCK, Format

Blocks = NDArray[np.void]
Floats = NDArray[np.float32]

_HALF = BLOCK // 2
_LOW_NIBBLE = 0x0F
_FIFTH_BIT = 0x10
_ITEMS = {4: np.uint32, 16: np.complex128}  # by size; they are only copied, never computed with
_SLAB_BLOCKS = 4096  # as float32, 512 KiB: temporaries stay in the cache


def slabs(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut an array of blocks of this shape into cache-sized runs."""
    if 0 in shape:
        return
    inner = prod(shape[1:])
    if inner > _SLAB_BLOCKS:
        for index in range(shape[0]):
            yield from ((index, *rest) for rest in slabs(shape[1:]))
    else:
        step = _SLAB_BLOCKS // inner
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))


def even_slices(size: int, most: int) -> list[slice]:
    """The fewest slices of at most `most`, of about equal length so that none is a sliver."""
    if size <= most:
        return [slice(size)]
    count = -(-size // most)
    return [slice(size * index // count, size * (index + 1) // count) for index in range(count)]


def float_quants(spec: Format, blocks: Blocks, scratch: Floats | None = None) -> Floats:
    """The quants, shaped `(*blocks.shape, 32)`, with the zero point taken off.

    The result may be strided. It lies in `scratch`, which is from `quant_scratch`, if that is given.
    """
    quants = padded_quants(spec, blocks)
    widened: Floats = np.ndarray(quants.shape, np.float32, scratch)
    widened[...] = quants
    return widened[..., -BLOCK:]


def quant_scratch(spec: Format, blocks: int) -> Floats:
    """Room for `float_quants` of so many blocks. In a loop, fresh memory would cost more than the work."""
    return np.empty(blocks * (spec.block_bytes if spec.bits == 8 else BLOCK), np.float32)


def padded_quants(spec: Format, blocks: Blocks) -> NDArray[np.int8]:
    """A new last axis that ends with the 32 quants. Any bytes before them are junk."""
    # NumPy is slow over short inner loops. So each step runs over whole rows, or moves a field as one item.
    if spec.bits == 8:
        return blocks[..., None].view(np.int8)
    packed = _as_item(blocks["qs"]).copy().view(np.uint8)
    codes: NDArray[Any] = np.empty((*blocks.shape, 2), _ITEMS[_HALF])
    codes[..., 0] = (packed & _LOW_NIBBLE).view(codes.dtype)
    codes[..., 1] = (packed >> 4).view(codes.dtype)
    quants: NDArray[np.uint8] = codes.view(np.uint8)
    if spec.bits == 5:
        fifth_bits = np.unpackbits(_as_item(blocks["qh"]).copy().view(np.uint8), bitorder="little")
        fifth_bits *= _FIFTH_BIT
        quants |= fifth_bits.reshape(quants.shape)
    if spec.zero_point:
        quants -= spec.zero_point
    return quants.view(np.int8)


def pack_codes(spec: Format, codes: NDArray[np.uint8], blocks: Blocks) -> None:
    """Store (B, 32) codes, which are quants plus the zero point, in B blocks."""
    if spec.bits == 8:
        blocks["qs"] = codes.view(np.int8)
        return
    if spec.bits == 5:
        _as_item(blocks["qh"])[...] = np.packbits(codes & _FIFTH_BIT, bitorder="little").view(np.uint32)
    # Pair each code with the one 16 further on. The second half of each block's pairs is then left unused.
    flat = codes.reshape(-1)
    pairs = (flat[:-_HALF] & _LOW_NIBBLE) | (flat[_HALF:] * np.uint8(1 << 4))
    _as_item(blocks["qs"])[...] = pairs.view(_ITEMS[_HALF])[::2]


def words(blocks: Blocks) -> NDArray[np.uint16]:
    """A view with a new last axis of 16-bit words, of which the first are the block's fp16 fields."""
    return blocks[..., None].view("<u2")


def _as_item(field: NDArray[np.uint8]) -> NDArray[Any]:
    return field.view(_ITEMS[field.shape[-1]])[..., 0]
