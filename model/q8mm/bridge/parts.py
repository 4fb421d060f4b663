"""One of ggml's ops as jobs: one for each matrix of weights that it uses."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray

from q8mm.bridge.op import Op
from q8mm.bridge.protocol import Operands, ProtocolError
from q8mm.device.job import Job
from q8mm.formats import FORMATS, QTensor, quantize

Rows = NDArray[np.intp]
"""Row numbers, counted over all leading axes."""

_NO_EXPERT = -1  # From ggml 1.0 on. Its row of the result is zero.


@dataclass(frozen=True)
class OpJob:
    job: Job
    rows: Rows
    """Of the op's result, which the job gives."""


def split(op: Op, operands: Operands) -> list[OpJob]:
    spec = FORMATS[op.w_type]
    matrices = operands.w.reshape(-1, *operands.w.shape[2:])
    x = operands.x.reshape(-1, operands.x.shape[-1])
    if op.x_type == "f32":
        x = quantize(x, spec.activation).data
    uses = _broadcast(op) if operands.ids is None else _routed(op, operands.ids)
    return [
        OpJob(Job(QTensor(spec, matrices[matrix]), QTensor(spec.activation, x[x_rows])), y_rows)
        for matrix, x_rows, y_rows in uses
    ]


def _broadcast(op: Op) -> Iterator[tuple[int, Rows, Rows]]:
    """Each matrix serves a run of neighbours along both batch axes."""
    outer, inner = op.w_shape[:2]
    rows = np.arange(prod(op.y_shape[:-1])).reshape(outer, op.y_shape[0] // outer, inner, -1)
    for matrix, served in enumerate(rows.swapaxes(1, 2).reshape(outer * inner, -1)):
        yield matrix, served, served


def _routed(op: Op, ids: NDArray[np.int32]) -> Iterator[tuple[int, Rows, Rows]]:
    """`y[t, e] = w[ids[t, e]] · x[t, e mod R]`."""
    experts, used, each_token = op.w_shape[1], ids.shape[1], op.x_shape[2]
    for expert in np.unique(ids).tolist():
        if not _NO_EXPERT <= expert < experts:
            raise ProtocolError(f"it names expert {expert} of {experts}")
        if expert != _NO_EXPERT:
            tokens, slots = np.nonzero(ids == expert)
            yield expert, tokens * each_token + slots % each_token, tokens * used + slots
