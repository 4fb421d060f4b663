"""Shrinking a job with a wrong result to a small part of it that is still wrong."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from q8mm.device.driver import Matrix
from q8mm.device.job import Job, Output
from q8mm.errors import RtlError
from q8mm.formats import QTensor
from q8mm.formats.sparse import compress
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config

Box = tuple[range, ...]
"""Rows and columns of y, and blocks along K."""
Run = Callable[[Job, Box], Output]
"""Gives the core's output for a part of the job."""


@dataclass(frozen=True)
class Shrunk:
    job: Job
    actual: Output
    box: Box
    """Where it lies in the first job."""
    runs: int

    @property
    def origin(self) -> str:
        names = "rows", "columns", "blocks"
        spans = ", ".join(
            f"{name} {span.start}:{span.stop}" for name, span in zip(names, self.box, strict=True)
        )
        return f"{spans} of the saved job, found in {self.runs} runs"


def shrink(
    job: Job, actual: Output, run: Run, config: Config, *, reference: Reference = GGML, most_runs: int = 400
) -> Shrunk | None:
    """`actual` is the core's output for `job`. If that is right, there is nothing to give.

    Unless it takes `most_runs`, no row, column or block can be dropped from either end of the result.
    A part on which `run` raises `RtlError` has met another fault, and is passed over.
    """
    m, n, k = job.shape
    wrong = reference.mismatches(job, actual)
    if not len(wrong):
        return None
    best = Shrunk(job, actual, (range(m), range(n), range(k // job.w.spec.block)), 0)
    tried = {best.box}

    def fails(box: Box) -> bool:
        nonlocal best
        if spec := job.output_format:
            first, end = box[1].start, box[1].stop
            box = box[0], range(first - first % spec.block, end + -end % spec.block), box[2]
        if box in tried or len(tried) > most_runs:
            return False
        tried.add(box)
        candidate = part(job, box)
        try:
            output = run(candidate, box)
        except RtlError:
            return False
        if not len(reference.mismatches(candidate, output)):
            return False
        best = Shrunk(candidate, output, box, 0)
        return True

    row, column = map(int, wrong[0])
    if spec := job.output_format:
        column = column // spec.block_bytes * spec.block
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
    w = along_k(job.dense_w())
    return replace(job, w=compress(w) if "sparse" in job.features else w, x=along_k(job.x))


def moved(placement: Mapping[str, Matrix], job: Job, box: Box) -> dict[str, Matrix]:
    """The places that keep each byte of a part where it was, since a fault may depend on addresses.

    Sparse weights are packed anew, and keep only their first address.
    """
    row, column, block = (span.start for span in box)
    floats = row, column * np.dtype(np.float32).itemsize
    skipped = {
        "w": (0, 0) if "sparse" in job.features else (column, block * job.w.spec.block_bytes),
        "x": (row, block * job.x.spec.block_bytes),
        "y": floats if job.reduce in (None, "cumsum") else (row, 0),
        "sums": floats,
        **{name: (row, 0) if f"{name}_column" in job.mode else floats for name in ("addend", "factor")},
    }
    if job.output_format:
        skipped["y"] = row, job.output_format.row_bytes(column)
    return {
        name: replace(matrix, address=matrix.address + skipped[name][0] * matrix.stride + skipped[name][1])
        for name, matrix in placement.items()
        if name in skipped
    }


def _around(row: int, column: int, whole: Box, config: Config) -> Iterator[Box]:
    """The cheapest guesses first: the wrong output, its step of the array, its tile, and all before it."""
    rows, columns, blocks = whole
    for height, width in ((1, 1), (config.cols, config.rows), (config.tile_m, config.tile_n)):
        yield rows[row - row % height :][:height], columns[column - column % width :][:width], blocks
    yield rows[: row + 1], columns[: column + 1], blocks
