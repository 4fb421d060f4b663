"""The matmul, as ggml's scalar kernels define it. Each format's own part is in `formats/description.py`."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.formats import Format, QTensor
from q8mm.formats.arrays import as_floats
from q8mm.formats.blocks import Floats
from q8mm.formats.description import Fields, minimums_term
from q8mm.formats.operands import check_quantized


@np.errstate(all="ignore")
def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """`xq @ w.T` as (M, N), equal to ggml's scalar kernels in every bit. It starts from `sums` or +0."""
    m, n, _ = check_quantized(w, xq)
    y = np.zeros((m, n), np.float32) if sums is None else as_floats(sums).astype(np.float32).reshape(m, n)
    weights = w.spec.unpack(w.blocks)
    for row, blocks in enumerate(xq.reshape_rows().blocks):
        if blocks.size:
            y[row] = _results(w.spec, weights, xq.spec.unpack(blocks), y[row])[:, -1]
    return y


@np.errstate(all="ignore")
def running_sums(w: QTensor, xq: QTensor, row: int, col: int, start: float = 0.0) -> Floats:
    """What `y[row, col]` would be if K ended after each of its blocks. The last one is the result."""
    m, n, _ = check_quantized(w, xq)
    if not (-m <= operator.index(row) < m and -n <= operator.index(col) < n):
        raise ValueError(f"there is no y[{row}, {col}] in a result of shape {(m, n)}")
    weights, x = w.spec.unpack(w.blocks[col]), xq.spec.unpack(xq.reshape_rows().blocks[row])
    return _results(w.spec, weights, x, np.array(start, np.float32))


def _results(spec: Format, w: Fields, x: Fields, start: Floats) -> Floats:
    """The dot product after each block, along the last axis."""
    step = spec.partial_sums
    terms = [spec.term(_dot(w["q"][..., j::step], x["q"][..., j::step]), w, x) for j in range(step)]
    if step == 1:
        return _running(start, terms[0])
    # The K-quants take their minimums off the start, and add their partial sums only at the end.
    if spec.mins:
        first = _running(start, minimums_term(_dot(w["mins"], x["bsums"]), w, x))
    else:
        first = start[..., None]
    return reduce(operator.add, [_running(np.zeros_like(start), each) for each in terms], first)


def _dot(a: NDArray[Any], b: NDArray[Any]) -> Floats:
    """Of the integers of each block: exact, and then rounded to float32."""
    exact: NDArray[np.int32] = np.einsum("...j,...j", a, b, dtype=np.int32)
    return exact.astype(np.float32)


def _running(start: Floats, terms: Floats) -> Floats:
    """`start` plus the terms, first to last, rounded after each."""
    terms[..., :1] += start[..., None]
    return np.add.accumulate(terms, axis=-1)
