"""A job: one start of the core, with its operands."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from q8mm import cpu, golden
from q8mm.formats import FORMATS, Format, QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Weights, check_quantized
from q8mm.formats.sparse import SparseTensor
from q8mm.golden.rows import REDUCTIONS, exp
from q8mm.golden.stages import quantized, relu
from q8mm.golden.table import LINES, lookup
from q8mm.simulator.config import FEATURES, Config

MAX_SIZE = 1 << 20
"""The most that M, N and K may be."""

Output = NDArray[Any]
"""A job's output: M rows of float32, or if it is quantised, of blocks as uint8."""

OUTPUT_FORMATS = ("q8_0", "q8_1", "q8_K")
"""What a job can be quantised to, in the order of their codes in `mode.y_format`."""

# The fields of `mode` that belong to a feature of another name.
_FEATURE_OF = {
    **dict.fromkeys(("addend_column", "factor_column"), "mul"),
    **dict.fromkeys(("stream", "y_format"), "floats"),
    **dict.fromkeys(("scale", "exp", "reduce"), "rows"),
}
_SLAB_VALUES = 1 << 16  # keeps the stages' temporaries in the cache
_ALL = slice(None)
_GOLDEN_MACS = 1 << 24
_Q8_0 = FORMATS["q8_0"]


@dataclass(frozen=True)
class Job:
    """`sums + x @ w.T` for (N, K) weights and a quantised (M, K) `x`, and then the stages.

    `apply_stages` has their order. `addend`, `scale` and `factor` have M rows or one, of N floats or one.
    """

    w: Weights
    x: QTensor
    sums: Floats | None = None
    """(M, N), to start from in place of +0."""
    addend: Floats | None = None
    relu: bool = False
    table: Floats | None = None
    quantize: bool = False
    stream: bool = False
    """There is no matmul, and `sums` go straight to the stages. `streaming` makes such a job."""
    scale: Floats | None = None
    exp: bool = False
    factor: Floats | None = None
    y_format: str = "q8_0"
    reduce: str | None = None
    """One of `golden.rows.REDUCTIONS`."""
    epsilon: float = 0.0

    @classmethod
    def streaming(cls, values: Floats, **stages: Any) -> "Job":
        return cls(*no_operands(*values.shape), values, stream=True, **stages)

    def __post_init__(self) -> None:
        if not isinstance(self.x, QTensor) or self.x.ndim != 2:
            raise ValueError("x must be a quantised matrix")
        m, n, _ = check_quantized(self.w, self.x)
        shapes = {"sums": [(m, n)], "table": [(LINES, 2)]}
        for name in ("sums", "table", "addend", "scale", "factor"):
            if (value := getattr(self, name)) is not None:
                legal = shapes.get(name, [(m, n), (1, n), (m, 1), (1, 1)])
                if not (isinstance(value, np.ndarray) and value.dtype == np.float32 and value.shape in legal):
                    raise ValueError(f"{name} must be float32 of shape {' or '.join(map(str, legal))}")
        if not all(isinstance(flag, bool) for flag in (self.relu, self.quantize, self.stream, self.exp)):
            raise TypeError("relu, quantize, stream and exp are true or false")
        if not isinstance(self.epsilon, float):
            raise TypeError(f"epsilon is a float, not {type(self.epsilon).__name__}")
        if self.y_format not in OUTPUT_FORMATS or self.reduce not in (None, *REDUCTIONS):
            raise ValueError(f"y_format is one of {OUTPUT_FORMATS}, and reduce one of {tuple(REDUCTIONS)}")
        self._check_combination()

    def _check_combination(self) -> None:
        _, n, k = self.shape
        mode = set(self.mode)
        for pair in (("add", "scale"), ("lookup", "exp"), ("quantize", "reduce"), ("stream", "sparse")):
            if mode.issuperset(pair):
                raise ValueError(f"a job has {pair[0]} or {pair[1]}, not both")
        if self.stream and (k or self.sums is None):
            raise ValueError("a job that streams has sums, and a K of 0")
        if not self.stream and (self.reduce or (self.quantize and self.y_format == "q8_K")):
            raise ValueError("only a job that streams can reduce, or make q8_K")
        if self.output_format:
            self.output_format.row_bytes(n)

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """M, N and K."""
        return len(self.x), len(self.w), self.w.shape[1]

    @property
    def macs(self) -> int:
        m, n, k = self.shape
        return m * n * k

    @property
    def output_format(self) -> Format | None:
        """None if the output is floats."""
        return FORMATS[self.y_format] if self.quantize else None

    @property
    def addend_or_scale(self) -> Floats | None:
        """The core reads either of them as its matrix `addend`."""
        return self.scale if self.addend is None else self.addend

    @cached_property
    def mode(self) -> tuple[str, ...]:
        """The fields of the register `mode` that are not 0."""
        n, first = len(self.w), self.addend_or_scale
        used = {
            "sparse": isinstance(self.w, SparseTensor),
            "sums": self.sums is not None and not self.stream,
            "stream": self.stream,
            "add": self.addend is not None,
            "scale": self.scale is not None,
            "addend_column": first is not None and first.shape[1] != n,
            "relu": self.relu,
            "lookup": self.table is not None,
            "exp": self.exp,
            "mul": self.factor is not None,
            "factor_column": self.factor is not None and self.factor.shape[1] != n,
            "quantize": self.quantize,
            "y_format": self.quantize and self.y_format != OUTPUT_FORMATS[0],
            "reduce": self.reduce is not None,
        }
        return tuple(filter(used.get, used))

    @property
    def has_stages(self) -> bool:
        """Whether its output is anything but its sums."""
        return not {"sparse", "sums", "stream"}.issuperset(self.mode)

    @property
    def features(self) -> tuple[str, ...]:
        """What it needs of the core."""
        return features_of(self.mode)

    def part(self, rows: slice, columns: slice) -> "Job":
        """The job on these rows of `x` and of `w`. Unless it reduces, its output is `y[rows, columns]`."""
        m, n, _ = self.shape
        if (rows, columns) == (slice(0, m), slice(0, n)):
            return self
        floats = {
            name: _part_of(getattr(self, name), rows, columns) for name in ("addend", "scale", "factor")
        }
        sums = None if self.sums is None else self.sums[rows, columns]
        return replace(self, w=self.w[columns], x=self.x[rows], sums=sums, **floats)

    def new_output(self) -> Output:
        """Full of NaN, so that what the core leaves out cannot pass for a result."""
        m, n, _ = self.shape
        if spec := self.output_format:
            return np.full((m, spec.row_bytes(n)), 0xFF, np.uint8)
        return np.full((m, n if self.reduce in (None, "cumsum") else 1), np.nan, np.float32)

    def output_part(self, output: Output, rows: slice, columns: slice) -> Output:
        """The view of this job's output that `part(rows, columns)` computes."""
        if spec := self.output_format:
            columns = slice(spec.row_bytes(columns.start), spec.row_bytes(columns.stop))
        return output[rows] if self.reduce else output[rows, columns]

    def dense_w(self) -> QTensor:
        return self.w.decompress() if isinstance(self.w, SparseTensor) else self.w

    def expected(self) -> Output:
        """The golden model's output. For a large job the CPU path, which is held to it, stands in."""
        return self._on_host(golden.matmul if self.macs <= _GOLDEN_MACS else cpu.matmul)

    def run_on_cpu(self) -> Output:
        """The CPU path's output, which has the same bits."""
        return self._on_host(cpu.matmul)

    def _on_host(self, matmul: Callable[[QTensor, QTensor, Floats | None], Floats]) -> Output:
        if self.stream and self.sums is not None:
            return self.apply_stages(self.sums.copy())
        return self.apply_stages(matmul(self.dense_w(), self.x, self.sums))

    def apply_stages(self, y: Floats) -> Output:
        """The output that follows from these sums, which may be overwritten."""
        output = self.new_output() if self.quantize or self.reduce else y
        if y.size and self.has_stages:
            step = max(_SLAB_VALUES // y.shape[1], 1)
            for top in range(0, len(y), step):
                output[top : top + step] = self._stages(y, slice(top, top + step))
        return output

    @np.errstate(all="ignore")
    def _stages(self, sums: Floats, rows: slice) -> Output:
        y = sums[rows]
        if self.addend is not None:
            y = y + _part_of(self.addend, rows)
        if self.scale is not None:
            y = y * _part_of(self.scale, rows)
        if self.relu:
            y = relu(y)
        if self.table is not None:
            y = lookup(self.table, y)
        if self.exp:
            y = exp(y)
        if self.factor is not None:
            y = y * _part_of(self.factor, rows)
        if self.reduce:
            return REDUCTIONS[self.reduce](y, self.epsilon)
        return quantized(y, self.y_format) if self.quantize else y


def _part_of(operand: Any, rows: slice, columns: slice = _ALL) -> Any:
    """An axis of one float serves every part."""
    if operand is None:
        return None
    return operand[_ALL if len(operand) == 1 else rows, _ALL if operand.shape[1] == 1 else columns]


def no_operands(m: int, n: int) -> tuple[QTensor, QTensor]:
    """`w` and `x` of an M×N×0 job."""
    return QTensor(_Q8_0, np.empty((n, 0), np.uint8)), QTensor(_Q8_0, np.empty((m, 0), np.uint8))


def features_of(mode: Iterable[str]) -> tuple[str, ...]:
    """What a core needs for these fields of `mode`."""
    needed = {_FEATURE_OF.get(field, field) for field in mode}
    return tuple(name for name in FEATURES if name in needed)


class Refusal(NamedTuple):
    reason: str
    cause: str
    """The kind of reason, without the numbers, for counting."""


def refusal(
    config: Config, format: str | None, shape: tuple[int, int, int], features: Collection[str] = ()
) -> Refusal | None:
    """Why such a core cannot run such a job, or None if it can. One with no matmul has no format."""
    if format and format not in config.formats:
        reason = f"the core ({config.name}) lacks {format}: it has {', '.join(config.formats)}"
        return Refusal(reason, f"the core lacks {format}")
    if missing := [name for name in features if name not in config.features]:
        return Refusal(
            f"the core ({config.name}) lacks the feature {missing[0]}", f"the core lacks {missing[0]}"
        )
    for name, size in zip("MNK", shape, strict=True):
        if size > MAX_SIZE:
            return Refusal(f"{name} = {size} is over the core's limit of {MAX_SIZE}", "too large")
    return None
