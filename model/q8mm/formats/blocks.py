"""Between arrays of blocks (of dtype `Format.layout`) and the quants in them."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.description import BLOCK, Format

Blocks = NDArray[np.void]

_HALF = BLOCK // 2
_LOW_NIBBLE = 0x0F
_FIFTH_BIT = 0x10
_SLAB_BLOCKS = 2048  # as float32, 256 KiB: temporaries stay in the L2 cache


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


def unpack_quants(spec: Format, blocks: Blocks) -> NDArray[np.int8]:
    """The quants, shaped `(*blocks.shape, 32)`, with the zero point taken off."""
    packed = blocks["qs"]
    if spec.bits == 8:
        return packed
    codes = np.concatenate([packed & _LOW_NIBBLE, packed >> 4], axis=-1)
    if spec.bits == 5:
        codes |= np.unpackbits(blocks["qh"], axis=-1, bitorder="little") * np.uint8(_FIFTH_BIT)
    codes -= spec.zero_point
    return codes.view(np.int8)


def pack_codes(spec: Format, codes: NDArray[np.uint8], blocks: Blocks) -> None:
    """Store codes (quants plus the zero point), shaped `(*blocks.shape, 32)`, in `blocks`."""
    if spec.bits == 8:
        blocks["qs"] = codes.view(np.int8)
        return
    if spec.bits == 5:
        blocks["qh"] = np.packbits(codes & _FIFTH_BIT, bitorder="little").reshape(*blocks.shape, -1)
    blocks["qs"] = (codes[..., :_HALF] & _LOW_NIBBLE) | (codes[..., _HALF:] << 4)
