"""The matmul, cut into tiles that stay in the cache.

The integer sum of a block is at most 2^19 in size, as is every part of it. So float32 BLAS gets it exactly,
in whatever order it adds and whether or not it fuses. The tiling changes only the speed.
"""

import operator
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np

from q8mm.formats import BLOCK, Format, QTensor
from q8mm.formats.blocks import (
    Blocks,
    Floats,
    float_quants,
    halves_as_word,
    padded_quants,
    padded_width,
    quant_scratch,
)
from q8mm.formats.operands import check_operands
from q8mm.golden import blas
from q8mm.golden.arithmetic import Scales, accumulate, scale

_LARGE_AREA = 16384  # a result is large from this many outputs, where OpenBLAS would start threads, ...
_LARGE_SIDE = 48  # ... unless a side is shorter than this
_LARGE_TILE = 512
_LARGE_DEPTH = 8  # blocks of each row that are unpacked at once
_BATCH_SIDE = 192  # the most rows of a batch, and the fewest columns
_BATCH_DEPTH = 128  # blocks of a row: long runs of weights prefetch well
_BATCH_TERMS = 131072  # scaled and added at once
_SLAB_ROWS = 96
_SLAB_BLOCKS = _SLAB_ROWS * _BATCH_DEPTH  # of either operand, unpacked at once
_UFUNC_BUFFER = 128  # NumPy copies a broadcast operand through its buffer, unless that is shorter than a row


def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """`xq @ w.T` as (M, N), equal to ggml's scalar kernels in every bit. It starts from `sums` or +0."""
    m, n, k = _check(w, xq)
    y = np.zeros((m, n), np.float32) if sums is None else np.array(sums, np.float32, order="C").reshape(m, n)
    if not (m and n and k):
        return y
    operands = w.spec, w.blocks, xq.reshape_rows().blocks
    with np.errstate(all="ignore"):
        if m * n < _LARGE_AREA and m * n * k <= _SLAB_BLOCKS * BLOCK:
            accumulate(y, _terms(*operands))
            if sums is not None:
                _mend_zeros(*operands, sums.reshape(m, n), y)
            return y
        np.setbufsize(_UFUNC_BUFFER)  # until the errstate ends
        large = m * n >= _LARGE_AREA
        kernel = _block_by_block if large and min(m, n) >= _LARGE_SIDE else _in_batches
        with blas.single_threaded() if large else nullcontext():
            kernel(*operands, y)
        if sums is not None:
            _mend_zeros(*operands, sums.reshape(m, n), y)
    return y


def running_sums(w: QTensor, xq: QTensor, row: int, col: int, start: float = 0.0) -> Floats:
    """The sum of `y[row, col]` after each of its K/32 blocks. The last one is the result."""
    m, n, _ = _check(w, xq)
    if not (-m <= operator.index(row) < m and -n <= operator.index(col) < n):
        raise ValueError(f"there is no y[{row}, {col}] in a result of shape {(m, n)}")
    with np.errstate(all="ignore"):
        terms = _terms(w.spec, w.blocks[col, None], xq.reshape_rows().blocks[row, None], signed_zeros=True)
        return np.add.accumulate(np.append(np.float32(start), terms))[1:]


def _check(w: QTensor, xq: QTensor) -> tuple[int, int, int]:
    if not isinstance(xq, QTensor):
        raise TypeError(f"the golden model takes quantised activations, not {type(xq).__name__}")
    return check_operands(w, xq)


def _mend_zeros(spec: Format, w: Blocks, x: Blocks, start: Floats, y: Floats) -> None:
    """A sum that starts at -0 stays so only if every term is -0. The fast paths lose a zero's sign."""
    doubtful = (y == 0) & (start == 0) & np.signbit(start)
    for row in np.flatnonzero(doubtful.any(axis=1)):
        columns = np.flatnonzero(doubtful[row])
        for part in _cut(len(columns), max(_SLAB_BLOCKS // w.shape[1], 1)):
            terms = _terms(spec, w[columns[part]], x[row, None], signed_zeros=True)
            y[row, columns[part]] = np.where(((terms == 0) & np.signbit(terms)).all(axis=0)[0], -0.0, 0.0)


def _block_by_block(spec: Format, w: Blocks, x: Blocks, y: Floats) -> None:
    """For large tiles, where one block's terms are work enough for a NumPy call."""
    x_scratch = quant_scratch(spec.activation, _LARGE_TILE * _LARGE_DEPTH)
    w_scratch = quant_scratch(spec, _LARGE_TILE * _LARGE_DEPTH)
    for cols in _cut(len(w), _LARGE_TILE):
        for rows in _cut(len(x), _LARGE_TILE):
            total, sums, scratch = np.empty((3, *y[rows, cols].shape), np.float32)
            total[...] = y[rows, cols]
            for depth in _cut(w.shape[1], _LARGE_DEPTH):
                w_part, x_part = w[cols, depth], x[rows, depth]
                qw = float_quants(spec, w_part, w_scratch)
                qx = float_quants(spec.activation, x_part, x_scratch)
                scales = Scales.of(spec, w_part, x_part)
                for block in range(w_part.shape[1]):
                    np.matmul(qx[:, block], qw[:, block].T, out=sums)
                    total += scale(spec, sums, scales.block(block), scratch)
            y[rows, cols] = total


def _in_batches(spec: Format, w: Blocks, x: Blocks, y: Floats) -> None:
    """For thin or small tiles, where each NumPy call must span many blocks to pay for itself."""
    (m, n), blocks = y.shape, w.shape[1]
    height = min(m, _BATCH_SIDE)
    width = min(n, max(_BATCH_SIDE, _BATCH_TERMS // (height * min(blocks, _BATCH_DEPTH))))
    depth = min(_BATCH_TERMS // (height * width), _SLAB_BLOCKS // max(height, min(width, _SLAB_ROWS)))
    scratch = quant_scratch(spec, _SLAB_BLOCKS)
    for rows in _cut(m, height):
        for part in _cut(blocks, depth):
            x_part = x[rows, part]
            qx = float_quants(spec.activation, x_part).transpose(1, 0, 2)
            for cols in _cut(n, width):
                sums, halves = _sums_by_slab(spec, w[cols, part], qx, scratch)
                accumulate(y[rows, cols], scale(spec, sums, Scales.of(spec, halves, x_part)))


def _sums_by_slab(spec: Format, w: Blocks, qx: Floats, scratch: Floats) -> tuple[Floats, Blocks]:
    """The (B, M, N) integer sums, and the weights' fp16 fields, picked out while a slab is in the cache."""
    n, blocks = w.shape
    sums = np.empty((blocks, qx.shape[1], n), np.float32)
    words = halves_as_word(spec, w).T
    gathered = np.empty(words.shape, words.dtype)
    slab = _SLAB_BLOCKS // blocks
    widened: Floats = np.ndarray((slab, blocks, padded_width(spec)), np.float32, scratch)
    qw = widened[..., -BLOCK:].transpose(1, 2, 0)
    # Each pass sweeps Python itself out of the cache, so whatever can be is set up above.
    for start in range(0, n, slab):
        cols, count = slice(start, start + slab), min(slab, n - start)
        widened[:count] = padded_quants(spec, w[cols])
        gathered[:, cols] = words[:, cols]
        np.matmul(qx, qw[..., :count], out=sums[:, :, cols])
    return sums, gathered.view(spec.halves).T


def _terms(spec: Format, w: Blocks, x: Blocks, *, signed_zeros: bool = False) -> Floats:
    """The (B, M, N) terms of (N, B) weight blocks and (M, B) activation blocks, all at once."""
    qw, qx = float_quants(spec, w), float_quants(spec.activation, x)
    sums = np.matmul(qx.transpose(1, 0, 2), qw.transpose(1, 2, 0), order="C")
    if signed_zeros:
        sums += 0  # An integer sum of 0 is +0 as a float, whatever BLAS made of it.
    return scale(spec, sums, Scales.of(spec, w, x))


def _cut(size: int, most: int) -> Iterator[slice]:
    """The fewest slices of at most `most`, of about equal length so that none is a sliver."""
    count = -(-size // most)
    for index in range(count):
        yield slice(size * index // count, size * (index + 1) // count)
