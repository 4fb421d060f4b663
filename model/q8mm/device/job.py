"""A job: one start of the core, with its operands."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm import cpu, golden
from q8mm.formats import FORMATS, QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Weights, check_quantized
from q8mm.formats.sparse import SparseTensor
from q8mm.golden.stages import apply_stages, quantized
from q8mm.golden.table import LINES
from q8mm.simulator.config import MODES, Config

MAX_SIZE = 1 << 20
"""The most that M, N and K may be."""

Output = NDArray[Any]
"""A job's output: (M, N) float32, or if it is quantised, M rows of Q8_0 as uint8."""

_GOLDEN_MACS = 1 << 24
_PART_MACS = 1 << 30
_PART_ROWS = 128  # Parts meet at multiples of this, so that they add no partly filled tiles.
_Q8_0 = FORMATS["q8_0"]


@dataclass(frozen=True)
class Job:
    """`sums + x @ w.T` for (N, K) weights and a quantised (M, K) `x`, and then the stages, in this order."""

    w: Weights
    x: QTensor
    sums: Floats | None = None
    """(M, N), to start from in place of +0."""
    addend: Floats | None = None
    """(M, N), or (1, N) for a bias."""
    relu: bool = False
    table: Floats | None = None
    quantize: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.x, QTensor) or self.x.ndim != 2:
            raise ValueError("x must be a quantised matrix")
        m, n, _ = check_quantized(self.w, self.x)
        for name, shapes in (("sums", [(m, n)]), ("addend", [(m, n), (1, n)]), ("table", [(LINES, 2)])):
            value = getattr(self, name)
            fits = isinstance(value, np.ndarray) and value.dtype == np.float32 and value.shape in shapes
            if value is not None and not fits:
                raise ValueError(f"{name} must be float32 of shape {' or '.join(map(str, shapes))}")
        if not isinstance(self.relu, bool) or not isinstance(self.quantize, bool):
            raise TypeError("relu and quantize are true or false")
        if self.quantize:
            _Q8_0.row_bytes(n)

    @property
    def shape(self) -> tuple[int, int, int]:
        """M, N and K."""
        return len(self.x), len(self.w), self.w.shape[1]

    @property
    def macs(self) -> int:
        m, n, k = self.shape
        return m * n * k

    @property
    def features(self) -> tuple[str, ...]:
        """What it needs of the core."""
        used = {
            "sparse": isinstance(self.w, SparseTensor),
            "sums": self.sums is not None,
            "add": self.addend is not None,
            "relu": self.relu,
            "lookup": self.table is not None,
            "quantize": self.quantize,
        }
        return tuple(name for name in MODES if used[name])

    def part(self, rows: slice, columns: slice) -> "Job":
        """The job whose output is `y[rows, columns]`."""
        m, n, _ = self.shape
        if (rows, columns) == (slice(0, m), slice(0, n)):
            return self
        addend = self.addend
        return replace(
            self,
            w=self.w[columns],
            x=self.x[rows],
            sums=None if self.sums is None else self.sums[rows, columns],
            addend=None if addend is None else addend[slice(None) if len(addend) == 1 else rows, columns],
        )

    def new_output(self) -> Output:
        """Full of NaN, so that what the core leaves out cannot pass for a result."""
        m, n, _ = self.shape
        if self.quantize:
            return np.full((m, _Q8_0.row_bytes(n)), 0xFF, np.uint8)
        return np.full((m, n), np.nan, np.float32)

    def output_part(self, output: Output, rows: slice, columns: slice) -> Output:
        """The view of this job's output that `part(rows, columns)` computes."""
        if self.quantize:
            columns = slice(_Q8_0.row_bytes(columns.start), _Q8_0.row_bytes(columns.stop))
        return output[rows, columns]

    def dense_w(self) -> QTensor:
        return self.w.decompress() if isinstance(self.w, SparseTensor) else self.w

    def expected(self) -> Output:
        """The golden model's output. For a large job the CPU path, which is held to it, stands in."""
        return self._on_host(golden.matmul if self.macs <= _GOLDEN_MACS else cpu.matmul)

    def run_on_cpu(self) -> Output:
        """The CPU path's output, which has the same bits."""
        return self._on_host(cpu.matmul)

    def _on_host(self, matmul: Callable[[QTensor, QTensor, Floats | None], Floats]) -> Output:
        return self.apply_stages(matmul(self.dense_w(), self.x, self.sums))

    def apply_stages(self, y: Floats) -> Output:
        """The output that follows from these sums, which are overwritten."""
        if self.addend is not None or self.relu or self.table is not None:
            apply_stages(y, addend=self.addend, relu=self.relu, table=self.table)
        return quantized(y) if self.quantize else y


def refusal(
    config: Config, format: str, shape: tuple[int, int, int], features: Collection[str] = ()
) -> str | None:
    """Why such a core cannot run such a job, or None if it can."""
    if format not in config.formats:
        return f"the core ({config.name}) lacks {format}: it has {', '.join(config.formats)}"
    if missing := [name for name in features if name not in config.features]:
        return f"the core ({config.name}) lacks the feature {missing[0]}"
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
