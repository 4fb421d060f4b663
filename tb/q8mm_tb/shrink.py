"""Shrinking a job with a wrong result to a small part of it that is still wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from q8mm import golden
from q8mm.device.job import Job
from q8mm.errors import RtlError
from q8mm.formats import BLOCK, QTensor
from q8mm.simulator.config import Config

Run = Callable[[Job], NDArray[np.float32]]
Box = tuple[range, ...]
"""Rows and columns of y, and blocks along K."""


@dataclass(frozen=True)
class Shrunk:
    job: Job
    actual: NDArray[np.float32]
    box: Box
    """Where it lies in the first job."""
    runs: int


def shrink(
    job: Job, actual: NDArray[np.float32], run: Run, config: Config, *, most_runs: int = 400
) -> Shrunk:
    """`actual` is the wrong output of `job`. A part on which `run` raises `RtlError` is another fault's.

    Unless it takes `most_runs`, no row, column or block can be dropped from either end of the result.
    """
    m, n, k = job.shape
    wrong = golden.mismatches(actual, job.expected())
    if not len(wrong):
        raise ValueError("there is nothing to shrink: the result is right")
    best = Shrunk(job, actual, (range(m), range(n), range(k // BLOCK)), 0)
    tried = {best.box}

    def fails(box: Box) -> bool:
        nonlocal best
        if box in tried or len(tried) > most_runs:
            return False
        tried.add(box)
        candidate = part(job, box)
        try:
            output = run(candidate)
        except RtlError:
            return False
        if not len(golden.mismatches(output, candidate.expected())):
            return False
        best = Shrunk(candidate, output, box, 0)
        return True

    row, column = map(int, wrong[0])
    any(map(fails, _around(row, column, best.box, config)))
    before = None
    while best.box != before:
        before = best.box
        for axis in range(len(before)):
            step = len(best.box[axis]) // 2
            while step:
                box, span = best.box, best.box[axis]
                if not any(
                    fails((*box[:axis], rest, *box[axis + 1 :])) for rest in (span[:-step], span[step:])
                ):
                    step //= 2
                step = min(step, len(best.box[axis]) // 2)
    return replace(best, runs=len(tried) - 1)


def part(job: Job, box: Box) -> Job:
    rows, columns, blocks = box

    def along_k(matrix: QTensor) -> QTensor:
        size = matrix.spec.block_bytes
        return QTensor(matrix.spec, matrix.data[:, blocks.start * size : blocks.stop * size])

    job = job.part(slice(rows.start, rows.stop), slice(columns.start, columns.stop))
    return replace(job, w=along_k(job.w), x=along_k(job.x))


def _around(row: int, column: int, whole: Box, config: Config) -> Iterator[Box]:
    """The cheapest guesses first: the wrong output alone, its step of the array, its tile, and all before it."""
    rows, columns, blocks = whole
    for height, width in ((1, 1), (config.cols, config.rows), (config.tile_m, config.tile_n)):
        yield rows[row - row % height :][:height], columns[column - column % width :][:width], blocks
    yield rows[: row + 1], columns[: column + 1], blocks
