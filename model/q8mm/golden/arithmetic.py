"""The float arithmetic of a dot product: every rounding that a result depends on is in this file."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from q8mm.formats import Format
from q8mm.formats.blocks import Blocks, Floats

_FEW_HALVES = 2048


class Scales(NamedTuple):
    """The fp16 fields of (N, B) weight blocks and (M, B) activation blocks, to broadcast over (B, M, N)."""

    dw: Floats
    dx: Floats
    mw: Floats | None = None
    sx: Floats | None = None

    @classmethod
    def of(cls, spec: Format, w: Blocks, x: Blocks) -> "Scales":
        dw, dx = _widen(w["d"])[:, None, :], _widen(x["d"])[:, :, None]
        if spec.has_min:
            return cls(dw, dx, _widen(w["m"])[:, None, :], _widen(x["s"])[:, :, None])
        return cls(dw, dx)

    def block(self, index: int) -> "Scales":
        return Scales(*(field[index] for field in self if field is not None))


def _widen(halves: NDArray[np.float16]) -> Floats:
    if halves.size < _FEW_HALVES:
        return halves.T.astype(np.float32, order="C")
    # A table is quicker than NumPy's own conversion. Of the bounds checks, "wrap" is the cheapest.
    return _all_halves().take(halves.view("<u2").T.astype(np.intp, order="C"), mode="wrap")


@cache
def _all_halves() -> Floats:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def scale(spec: Format, sums: Floats, scales: Scales, scratch: Floats | None = None) -> Floats:
    """Turn the blocks' integer sums, in place, into the terms that ggml adds up."""
    dw, dx, mw, sx = scales
    if spec.scales_in_turn:
        sums *= dw
        sums *= dx
    else:
        sums *= np.multiply(dw, dx, out=scratch)
    if mw is not None and sx is not None:
        sums += np.multiply(mw, sx, out=scratch)
    return sums


def accumulate(total: Floats, terms: Floats) -> None:
    """Add C-contiguous (B, M, N) terms to the (M, N) total, first to last. It overwrites the terms."""
    terms[0] += total
    if total.size > 1:
        np.add.reduce(terms, axis=0, out=total)
    else:  # the blocks lie along the fast axis, the only one over which NumPy sums pairwise
        total[...] = np.add.accumulate(terms)[-1]
