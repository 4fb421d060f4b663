"""Random jobs of a given shape, for measuring and watching the core."""

import numpy as np
from numpy.typing import NDArray

from q8mm.debug.mismatch import explain
from q8mm.device.job import Job
from q8mm.device.result import Result
from q8mm.errors import RtlError
from q8mm.formats import Format, QTensor, get_format
from q8mm.formats.samples import random_tensor
from q8mm.formats.sparse import compress
from q8mm.reference import GGML, Reference

Shape = tuple[int, int, int]
"""M, N and K."""

_DISTINCT_BLOCKS = 4096


def spell(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def random_floats(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def random_job(shape: Shape, format: str, zeros: float | None = None) -> Job:
    """The same job in every run. Its blocks are drawn from a pool, which is quick even for an output head.

    With `zeros`, the weights are compressed, and that share of their quants is zero, at random places.
    """
    m, n, k = shape
    rng = np.random.default_rng(shape)

    def matrix(rows: int, spec: Format, zeros: float | None = None) -> QTensor:
        size = rows * (spec.row_bytes(k) // spec.block_bytes)
        pool = random_tensor(rng, spec, (min(size, _DISTINCT_BLOCKS), spec.block)).data
        if zeros is not None:
            pool = pool.copy()
            quants = pool.view(spec.layout)["qs"]
            quants[quants == 0] = 1
            quants *= rng.permutation(quants.size).reshape(quants.shape) >= zeros * quants.size
        drawn = pool.take(rng.integers(len(pool), size=size), axis=0)
        return QTensor(spec, drawn.reshape(rows, spec.row_bytes(k)))

    spec = get_format(format)
    w = matrix(n, spec, zeros)
    return Job(w if zeros is None else compress(w), matrix(m, spec.activation))


def checked(job: Job, result: Result, reference: Reference = GGML) -> Result:
    """`result`, if it passes. The cycles of a wrong answer are worth nothing."""
    if report := explain(job, result.output, result.config, reference):
        raise RtlError(f"RTL {result.rtl_hash} gives a wrong result: {report}")
    return result
