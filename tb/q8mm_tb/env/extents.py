"""Generators for what only a wide field gets right: addresses, strides and sizes around each power of two.

Two kinds of value find a field, a comparison or an adder that is too narrow. One *crosses* a power, so that a
sum carries through every bit below it. The other *aliases*: it is a special value plus a power.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from q8mm.device.driver import Matrix
from q8mm.device.job import OUTPUT_FORMATS, Job
from q8mm.formats import FORMATS
from q8mm.formats.sparse import compress
from q8mm.simulator.config import Config
from q8mm_tb.env.features import make_floats, pruned
from q8mm_tb.env.stimulus import make_job, weight_alignment

ADDRESS_POWERS = range(12, 48)
"""From a page up. Whatever crosses a page also crosses each power below it."""
STRIDE_POWERS = range(2, 32)
SIZE_POWERS = range(21)

REAL_K = (576, 896, 2880, 4096, 11008, 14336, 53248)
"""Of SmolLM2, Qwen2.5, gpt-oss, Llama 2 and 3, and last the longest row of Llama 3.1 405B."""

_CLEARANCE = 1 << 42  # A thousand rows at the widest stride.


@dataclass(frozen=True)
class Extent:
    """Of a matrix that lies densely."""

    rows: int
    row_bytes: int
    alignment: int


Stride = Callable[[Extent], int]


def extents(job: Job) -> dict[str, Extent]:
    """Of each matrix that the job has. Sparse weights are one row."""
    arrays = {
        "w": (job.w.data[None], 4) if "sparse" in job.mode else (job.w.data, weight_alignment(job.w.format)),
        "x": (job.x.data, 2),
        "y": (job.new_output(), 2 if job.quantize else 4),
        "sums": (job.sums, 4),
        "addend": (job.addend_or_scale, 4),
        "factor": (job.factor, 4),
    }
    return {
        name: Extent(len(rows), rows.shape[1] * rows.itemsize, alignment)
        for name, (rows, alignment) in arrays.items()
        if rows is not None
    }


def like_dense(power: int) -> Stride:
    return lambda extent: extent.row_bytes + (1 << power)


def like_zero(power: int) -> Stride:
    """A stride of 0 makes a bias. Where rows would overlap, it is a multiple of the power."""
    return lambda extent: extent.row_bytes + -extent.row_bytes % (1 << power)


def widest(extent: Extent) -> int:
    """Every bit is set, so it is negative if taken as signed, and any multiple of it outgrows 32 bits."""
    return (1 << STRIDE_POWERS.stop) - extent.alignment


def boundaries(rng: Generator, powers: Mapping[str, int]) -> dict[str, int]:
    """For each name, an odd multiple of its power of two. They are far apart."""
    taken = {"bottom": 0, "top": 1 << ADDRESS_POWERS.stop}
    for name in sorted(powers, key=powers.__getitem__, reverse=True):  # High powers have few multiples.
        while name not in taken:
            boundary = int(rng.integers(taken["top"] >> powers[name]) | 1) << powers[name]
            if all(abs(boundary - other) >= _CLEARANCE for other in taken.values()):
                taken[name] = boundary
    return {name: taken[name] for name in powers}


def crossing(rng: Generator, job: Job, powers: Mapping[str, int], stride: Stride) -> dict[str, Matrix]:
    """Each matrix starts just below a multiple of its power.

    So each first step crosses it, whether that is to the next burst, row, chunk, panel or tile.
    """
    starts = boundaries(rng, powers)
    return {name: Matrix(starts[name] - it.alignment, stride(it)) for name, it in extents(job).items()}


def kinds_of_job(rng: Generator, config: Config, m: int, n: int, k: int) -> list[Job]:
    """One for each way in which a matrix is walked, apart from the formats. A core may not have them all."""

    def stream(n: int, **stages: Any) -> Job:
        return Job.streaming(make_floats(rng, (m, n), "ordinary"), **stages)

    def quantised(format: str) -> list[Job]:
        whole, stages = n + -n % FORMATS[format].block, dict[str, Any](quantize=True, y_format=format)
        after_matmul = [replace(make_job(rng, m, whole, k), **stages)] if format != "q8_K" else []
        return [stream(whole, **stages), *after_matmul]

    matmul, column = make_job(rng, m, n, k), make_floats(rng, (m, 1), "ordinary")
    return [
        with_every_matrix(rng, config, matmul),
        with_every_matrix(rng, config, stream(n)),
        replace(matmul, w=compress(pruned(rng, matmul.dense_w()))),
        replace(matmul, scale=column, factor=column),
        stream(n, reduce="inverse_rms"),
        *(job for format in OUTPUT_FORMATS for job in quantised(format)),
    ]


def with_every_matrix(rng: Generator, config: Config, job: Job) -> Job:
    """Of floats, as far as the core has them."""
    features = {"sums": "sums", "addend": "add", "factor": "mul"}
    names = [name for name, feature in features.items() if feature in config.features]
    floats: dict[str, Any] = {name: make_floats(rng, job.shape[:2], "ordinary") for name in names}
    return replace(job, **floats)
