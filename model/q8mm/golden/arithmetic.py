"""The float arithmetic of a dot product, for the golden model and the compiled CPU path alike."""

from functools import cache
from typing import TypeVar

import numpy as np

from q8mm.formats import Format
from q8mm.formats.blocks import Blocks, Floats, words

Value = TypeVar("Value", Floats, np.float32)

_FEW_BLOCKS = 2048


def term(sums: Value, dw: Value, dx: Value, mw: Value, sx: Value, in_turn: bool, has_min: bool) -> Value:
    """What ggml adds for a block, from its integer sum. An array of sums is overwritten."""
    if in_turn:
        sums *= dw
        sums *= dx
    else:
        sums *= dw * dx
    if has_min:
        sums += mw * sx
    return sums


def accumulate(total: Floats, terms: Floats) -> None:
    """Add C-contiguous (B, M, N) terms to the (M, N) total, first to last. It overwrites the terms."""
    terms[0] += total
    if total.size > 1:
        np.add.reduce(terms, axis=0, out=total, initial=-0.0)  # Adding to +0 would lose a zero's sign.
    else:  # the blocks lie along the fast axis, the only one over which NumPy sums pairwise
        total[...] = np.add.accumulate(terms)[-1]


def scales(spec: Format, blocks: Blocks) -> Floats:
    """The fp16 fields of (R, B) blocks as (B, fields, R). The first is `d`, and the last any `m` or `s`."""
    bits = words(blocks)[..., : spec.halves.itemsize // 2].transpose(1, 2, 0)
    if blocks.size < _FEW_BLOCKS:
        return bits.view("<f2").astype(np.float32, order="C")
    # A table is quicker than NumPy's own conversion. Of the bounds checks, "wrap" is the cheapest.
    return every_half().take(bits.astype(np.intp, order="C"), mode="wrap")


@cache
def every_half() -> Floats:
    """The value of each fp16, by its bits."""
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
