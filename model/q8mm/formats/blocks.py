"""Arrays of blocks, whose dtype is a `Format.layout`, and how to take them a little at a time."""

from collections.abc import Iterator
from math import prod

import numpy as np
from numpy.typing import NDArray

Blocks = NDArray[np.void]
Floats = NDArray[np.float32]
FLOAT_BYTES = 4

_SLAB_VALUES = 1 << 17  # as float32, 512 KiB: temporaries stay in the cache


def slabs(shape: tuple[int, ...], block: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut an array of this shape, of blocks of so many values, into cache-sized runs."""
    if 0 in shape:
        return
    inner = prod(shape[1:]) * block
    if inner > _SLAB_VALUES:
        for index in range(shape[0]):
            yield from ((index, *rest) for rest in slabs(shape[1:], block))
    else:
        step = _SLAB_VALUES // inner
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
