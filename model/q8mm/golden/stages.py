"""What can follow a matmul: add, ReLU, a table and quantising, in that order."""

import numpy as np
from numpy.typing import NDArray

from q8mm.formats import quantize
from q8mm.formats.blocks import Floats
from q8mm.golden.table import lookup

_SLAB_VALUES = 1 << 18  # keeps the temporaries small


def apply_stages(y: Floats, *, addend: Floats | None, relu: bool, table: Floats | None) -> None:
    """The stages that give floats, on (M, N) sums in place. The addend is (M, N) or (1, N)."""
    if addend is not None:
        with np.errstate(all="ignore"):
            y += addend
    step = max(_SLAB_VALUES // max(y.shape[1], 1), 1)
    for slab in (y[top : top + step] for top in range(0, len(y), step)):
        if relu:
            slab[slab == -np.inf] = np.nan  # It comes of an overflow, which 0 would hide.
            slab[slab <= 0] = 0
        if table is not None:
            slab[...] = lookup(table, slab)


def quantized(y: Floats) -> NDArray[np.uint8]:
    """The rows as Q8_0. Every NaN scale has the same bits, so that results can be compared as bytes."""
    tensor = quantize(y, "q8_0")
    blocks = tensor.blocks.copy()
    blocks["d"][np.isnan(blocks["d"])] = np.nan
    return blocks.view(np.uint8)
