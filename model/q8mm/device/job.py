"""A job: one start of the core, with its operands."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from q8mm import golden
from q8mm.formats import QTensor
from q8mm.simulator.config import Config

MAX_SIZE = 1 << 20
"""The most that M, N and K may be."""

_PART_MACS = 1 << 30
_PART_ROWS = 128  # Parts meet at multiples of this, so that they add no partly filled tiles.


@dataclass(frozen=True)
class Job:
    """`x @ w.T` for a quantised (N, K) `w` and a quantised (M, K) `x`."""

    w: QTensor
    x: QTensor

    @property
    def shape(self) -> tuple[int, int, int]:
        """M, N and K."""
        return len(self.x), len(self.w), self.w.shape[1]

    @property
    def macs(self) -> int:
        m, n, k = self.shape
        return m * n * k

    def part(self, rows: slice, columns: slice) -> "Job":
        """The job whose output is `y[rows, columns]`."""
        return Job(self.w[columns], self.x[rows])

    def expected(self) -> NDArray[np.float32]:
        """The golden model's output."""
        return golden.matmul(self.w, self.x)


def refusal(config: Config, format: str, shape: tuple[int, int, int]) -> str | None:
    """Why such a core cannot run such a job, or None if it can."""
    if format not in config.formats:
        return f"the core ({config.name}) lacks {format}: it has {', '.join(config.formats)}"
    for name, size in zip("MNK", shape, strict=True):
        if size > MAX_SIZE:
            return f"{name} = {size} is over the core's limit of {MAX_SIZE}"
    return None


def cut(m: int, n: int, k: int) -> Iterator[tuple[slice, slice]]:
    """The rows and columns of y that each job of a matmul computes. K is never cut."""

    def halves(rows: range, columns: range) -> Iterator[tuple[slice, slice]]:
        longer = max(rows, columns, key=len)
        half = (len(longer) + _PART_ROWS) // (2 * _PART_ROWS) * _PART_ROWS
        if len(rows) * len(columns) * k < 2 * _PART_MACS or len(longer) < 2 * _PART_ROWS:
            yield slice(rows.start, rows.stop), slice(columns.start, columns.stop)
            return
        for piece in (longer[:half], longer[half:]):
            yield from halves(piece, columns) if longer is rows else halves(rows, piece)

    return halves(range(m), range(n))
