"""The matmul."""

import numpy as np
from numpy.typing import NDArray

from q8mm.formats import QTensor
from q8mm.formats.blocks import Blocks, unpack_quants
from q8mm.formats.operands import check_operands

Floats = NDArray[np.float32]


def _term(w: QTensor, xq: QTensor, wb: Blocks, xb: Blocks) -> Floats:
    f = np.float32
    sumi = unpack_quants(xq.spec, xb).astype(f) @ unpack_quants(w.spec, wb).astype(f).T
    dw, dx = wb["d"].astype(f), xb["d"].astype(f)[:, None]
    term: Floats = sumi * dw * dx if w.spec.scales_in_turn else sumi * (dw * dx)
    if w.spec.has_min:
        term += wb["m"].astype(f) * xb["s"].astype(f)[:, None]
    return term


def matmul(w: QTensor, xq: QTensor) -> Floats:
    m, n, k = check_operands(w, xq)
    y = np.zeros((m, n), np.float32)
    with np.errstate(all="ignore"):
        for b in range(k // 32):
            y += _term(w, xq, w.blocks[:, b], xq.blocks[:, b])
    return y


def running_sums(w: QTensor, xq: QTensor, row: int, col: int) -> Floats:
    with np.errstate(all="ignore"):
        terms = [_term(w, xq, w.blocks[[col], b], xq.blocks[[row], b])[0, 0] for b in range(w.shape[1] // 32)]
        return np.cumsum(np.array([0, *terms], np.float32))[1:]
