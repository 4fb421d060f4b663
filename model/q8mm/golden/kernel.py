"""The matmul, cut into tiles that stay in the cache. The tiling changes only the speed.

The integer sum of a block is at most 2^19 in size, as is every part of it. So float32 BLAS gets it exactly,
in whatever order it adds and whether or not it fuses.
"""

import operator
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from q8mm.formats import Format, QTensor
from q8mm.formats.blocks import Blocks, Floats, even_slices, float_quants, quant_scratch
from q8mm.formats.operands import check_operands
from q8mm.golden import blas
from q8mm.golden.arithmetic import accumulate, scales, term

Kernel = Callable[[Format, Blocks, Blocks, Floats], None]
"""Adds the products of (N, B) weight blocks and (M, B) activation blocks to an (M, N) result."""

AddTerms = Callable[[Format, Floats, Floats, Floats, Floats], None]
"""Adds to an (M, N) total the terms of (B, M, N) integer sums, given the `scales` of `w` and of `x`."""

_TILE_SIDE = 512
_THIN_WIDTH = 96  # weight rows for each activation row: a narrow tile is deep, and so prefetches well
_TILE_TERMS = _TILE_SIDE**2  # scaled and added at once
_TILE_BLOCKS = 12288  # of either operand, unpacked at once
_THREADED_AREA = 16384  # From this many outputs OpenBLAS would start threads.
_UFUNC_BUFFER = 128  # NumPy copies a broadcast operand through its buffer, unless that is shorter than a row


def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """`xq @ w.T` as (M, N), equal to ggml's scalar kernels in every bit. It starts from `sums` or +0."""
    return multiply(numpy_kernel, w, xq, sums)


def multiply(kernel: Kernel, w: QTensor, xq: QTensor, sums: Floats | None) -> Floats:
    """`matmul` by this kernel, which meets only operands that fit each other and are not empty."""
    m, n, k = _check(w, xq)
    y = np.zeros((m, n), np.float32) if sums is None else np.array(sums, np.float32, order="C").reshape(m, n)
    if m and n and k:
        kernel(w.spec, w.blocks, xq.reshape_rows().blocks, y)
    return y


def running_sums(w: QTensor, xq: QTensor, row: int, col: int, start: float = 0.0) -> Floats:
    """The sum of `y[row, col]` after each of its K/32 blocks. The last one is the result."""
    m, n, _ = _check(w, xq)
    if not (-m <= operator.index(row) < m and -n <= operator.index(col) < n):
        raise ValueError(f"there is no y[{row}, {col}] in a result of shape {(m, n)}")
    with np.errstate(all="ignore"):
        terms = _all_terms(w.spec, w.blocks[col, None], xq.reshape_rows().blocks[row, None])
        return np.add.accumulate(np.append(np.float32(start), terms))[1:]


def _check(w: QTensor, xq: QTensor) -> tuple[int, int, int]:
    if not isinstance(xq, QTensor):
        raise TypeError(f"the golden model takes quantised activations, not {type(xq).__name__}")
    return check_operands(w, xq)


def numpy_kernel(spec: Format, w: Blocks, x: Blocks, y: Floats) -> None:
    if len(x) * w.size > _TILE_BLOCKS:
        in_tiles(spec, w, x, y, _add_terms)
        return
    with np.errstate(all="ignore"):
        accumulate(y, _all_terms(spec, w, x))


def _add_terms(spec: Format, total: Floats, sums: Floats, w_scales: Floats, x_scales: Floats) -> None:
    accumulate(total, _terms(spec, sums, w_scales, x_scales))


def in_tiles(spec: Format, w: Blocks, x: Blocks, y: Floats, add_terms: AddTerms) -> None:
    """A kernel that leaves the integer sums to BLAS, and the floats to `add_terms`."""
    (m, n), blocks = y.shape, w.shape[1]
    height = min(m, _TILE_SIDE)
    width = min(n, _TILE_TERMS // height, max(min(_THIN_WIDTH * height, _TILE_SIDE), _TILE_BLOCKS // blocks))
    depth = min(blocks, _TILE_BLOCKS // max(height, width))
    step = min(depth, _TILE_TERMS // (height * width))
    w_scratch, x_scratch = quant_scratch(spec, width * depth), quant_scratch(spec.activation, height * depth)
    sums_scratch = np.empty(step * height * width, np.float32)
    with np.errstate(all="ignore"), blas.single_threaded() if y.size >= _THREADED_AREA else nullcontext():
        np.setbufsize(_UFUNC_BUFFER)  # until the errstate ends
        for rows in even_slices(m, height):
            for part in even_slices(blocks, depth):
                qx, x_scales = _unpack(spec.activation, x[rows, part], x_scratch)
                for cols in even_slices(n, width):
                    qw, w_scales = _unpack(spec, w[cols, part], w_scratch)
                    total = np.ascontiguousarray(y[rows, cols])
                    for some in even_slices(len(qx), step):
                        sums: Floats = np.ndarray((len(qx[some]), *total.shape), np.float32, sums_scratch)
                        np.matmul(qx[some], qw[some].mT, out=sums)
                        add_terms(spec, total, sums, w_scales[some], x_scales[some])
                    y[rows, cols] = total


def _unpack(spec: Format, blocks: Blocks, scratch: Floats | None = None) -> tuple[Floats, Floats]:
    """The (B, R, 32) quants and the scales of (R, B) blocks."""
    return float_quants(spec, blocks, scratch).transpose(1, 0, 2), scales(spec, blocks)


def _all_terms(spec: Format, w: Blocks, x: Blocks) -> Floats:
    (qw, w_scales), (qx, x_scales) = _unpack(spec, w), _unpack(spec.activation, x)
    return _terms(spec, np.matmul(qx, qw.mT, order="C"), w_scales, x_scales)


def _terms(spec: Format, sums: Floats, w_scales: Floats, x_scales: Floats) -> Floats:
    sums += 0  # An integer sum of 0 is +0 as a float, whatever BLAS made of it.
    w, x = w_scales[:, :, None, :], x_scales[:, :, :, None]
    return term(sums, w[:, 0], x[:, 0], w[:, -1], x[:, -1], spec.scales_in_turn, spec.has_min)
