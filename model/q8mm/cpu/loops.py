"""The two loops that NumPy is slow at, compiled by Numba when this module is imported.

Without `fastmath`, Numba neither fuses nor reorders float operations, so each rounds as it is written.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from q8mm.formats import BLOCK, Format
from q8mm.formats.blocks import Blocks, Floats, even_slices, padded_quants, words
from q8mm.golden.arithmetic import every_half, term
from q8mm.golden.kernel import in_tiles
from q8mm.tools.cache import digest

_Loop = TypeVar("_Loop", bound=Callable[..., None])

_FEW_ROWS = 10  # of one operand, up to which widening the other for BLAS costs more than it saves
_FEW_TERMS = 16384  # up to which setting up tiles does
_SLAB_BLOCKS = 32768  # of either operand, unpacked at once

register_jitable(term)


def kernel(spec: Format, w: Blocks, x: Blocks, y: Floats) -> None:
    (m, n), blocks = y.shape, w.shape[1]
    if min(m, n) > _FEW_ROWS and m * w.size > _FEW_TERMS:
        in_tiles(spec, w, x, y, _add_terms)
        return
    slab_rows, arithmetic = max(_SLAB_BLOCKS // blocks, 1), (every_half(), spec.scales_in_turn, spec.has_min)
    for part in even_slices(blocks, _SLAB_BLOCKS):
        for rows in even_slices(m, slab_rows):
            x_part = x[rows, part]
            qx, hx = padded_quants(spec.activation, x_part).astype(np.int16, order="C"), _plain_words(x_part)
            for cols in even_slices(n, slab_rows):
                w_part = w[cols, part]
                qw = np.ascontiguousarray(padded_quants(spec, w_part))
                _dots(y[rows, cols], qw, _plain_words(w_part), qx, hx, *arithmetic)


def _plain_words(blocks: Blocks) -> NDArray[np.uint16]:
    bits = words(blocks)
    return bits if bits.flags.c_contiguous and bits.flags.aligned else bits.copy()


def _add_terms(spec: Format, total: Floats, sums: Floats, w_scales: Floats, x_scales: Floats) -> None:
    _scale_and_add(total, sums, w_scales, x_scales, spec.scales_in_turn, spec.has_min)


def _compiled(*signature: Any) -> Callable[[_Loop], _Loop]:
    def compile(loop: _Loop) -> _Loop:
        # Numba's cache goes by this name and watches only this file, so it would miss an edit to `term`.
        loop.__qualname__ += digest(inspect.getsource(term))
        try:
            return cast(_Loop, numba.njit(signature, nogil=True, cache=True)(loop))
        except (RuntimeError, OSError):  # No folder can be written, or the disk is full.
            return cast(_Loop, numba.njit(signature, nogil=True)(loop))

    return compile


def _input(dtype: Any, axes: int) -> Any:
    return numba.types.Array(dtype, axes, "C", readonly=True)


@_compiled(
    numba.float32[:, :],
    *(_input(dtype, 3) for dtype in (numba.int8, numba.uint16, numba.int16, numba.uint16)),
    _input(numba.float32, 1),
    numba.boolean,
    numba.boolean,
)
def _dots(
    y: Floats,
    qw: NDArray[np.int8],
    hw: NDArray[np.uint16],
    qx: NDArray[np.int16],
    hx: NDArray[np.uint16],
    halves: Floats,
    in_turn: bool,
    has_min: bool,
) -> None:
    """Whole dot products, from `padded_quants` and `words` of both operands."""
    # Unsigned indices need no test for wrapping round.
    w_first, x_first = np.uint64(qw.shape[2] - BLOCK), np.uint64(qx.shape[2] - BLOCK)
    # This is BLOCK. LLVM would unroll a constant into scalar code, but vectorises an unknown multiple of it.
    length = np.uint64(max(qx.shape[2] // BLOCK, 1) * BLOCK)
    for n in range(len(qw)):
        for m in range(len(qx)):
            total = y[m, n]
            for b in range(qx.shape[1]):
                exact = np.int32(0)
                for j in range(length):
                    exact = np.int32(exact + qw[n, b, w_first + j] * qx[m, b, x_first + j])
                dw, dx = halves[hw[n, b, 0]], halves[hx[m, b, 0]]
                mw, sx = halves[hw[n, b, 1]], halves[hx[m, b, 1]]
                total += term(np.float32(exact), dw, dx, mw, sx, in_turn, has_min)
            y[m, n] = total


@_compiled(numba.float32[:, ::1], *[_input(numba.float32, 3)] * 3, numba.boolean, numba.boolean)
def _scale_and_add(
    total: Floats, sums: Floats, w_scales: Floats, x_scales: Floats, in_turn: bool, has_min: bool
) -> None:
    """One pass over the sums, where NumPy makes one for each operation."""
    for b in range(len(sums)):
        dw, mw = w_scales[b, 0], w_scales[b, -1]
        for m in range(len(total)):
            dx, sx = x_scales[b, 0, m], x_scales[b, -1, m]
            for n in range(total.shape[1]):
                exact = sums[b, m, n] + np.float32(0)  # +0, whatever sign BLAS gave a sum of 0
                total[m, n] += term(exact, dw[n], dx, mw[n], sx, in_turn, has_min)
