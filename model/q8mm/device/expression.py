"""A matmul or an array of floats, with the stages that follow it. Describing one runs nothing."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from math import prod
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from q8mm.device.job import OUTPUT_FORMATS
from q8mm.device.opaque import Opaque
from q8mm.formats import Format, QTensor, get_format
from q8mm.formats.arrays import as_array, as_floats
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Activations, Weights, check_shapes
from q8mm.golden import fitting
from q8mm.golden.table import as_table

R = TypeVar("R")


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    name: str
    """`add`, `relu`, `lookup`, `exp`, `mul`, `quantize` or `reduce`. A `mul` may be planned as a `scale`."""
    operand: "Floats | Expression[Any] | None" = None
    kind: str = ""
    """The format to quantise to, the reduction, or `column` for an operand with one float in a row."""
    epsilon: float = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class Expression(Opaque, Generic[R]):
    """Each method gives a longer expression, and leaves this one as it is. Float operands are copied."""

    _values = ".run().output"

    w: Weights | None
    """None if there is no matmul, and the stages start from `sums`."""
    x: "QTensor | Expression[Any] | None"
    sums: "Floats | Expression[Any] | None"
    sizes: tuple[int, int, int]
    """M, N and K."""
    shape: tuple[int, ...]
    """Of the result, in values."""
    runner: Callable[["Expression[R]"], R]
    last: Stage | None = None
    shorter: "Expression[R] | None" = None
    """The same without its last stage."""

    @classmethod
    def of(
        cls,
        w: Weights,
        x: "QTensor | ArrayLike | Activations | Expression[Any]",
        sums: "ArrayLike | Expression[Any] | None",
        runner: Callable[["Expression[R]"], R],
        admit: Callable[[tuple[int, int, int]], None] = lambda sizes: None,
    ) -> "Expression[R]":
        """`admit` is given M, N and K, and may refuse the work before the quantiser takes any memory."""
        operand: QTensor | Expression[Any]
        if isinstance(x, Expression):
            admit(sizes := check_shapes(w, x.shape, x.format))
            operand, shape = x, (*x.shape[:-1], len(w))
        else:
            given = x if isinstance(x, Activations) else Activations(w, x)
            admit(sizes := given.sizes)
            operand, shape = given.quantized(), given.result_shape
        if sums is not None:
            sums = sums if isinstance(sums, Expression) else as_floats(sums)
            if sums.shape != shape:
                raise ValueError(f"sums must have the shape {shape}, not {sums.shape}")
            sums = _rows("sums", sums)
        return cls(w, operand, sums, sizes, shape, runner)

    @classmethod
    def of_floats(
        cls,
        x: "ArrayLike | Expression[Any]",
        runner: Callable[["Expression[R]"], R],
        admit: Callable[[tuple[int, int, int]], None] = lambda sizes: None,
    ) -> "Expression[R]":
        values = x if isinstance(x, Expression) else as_floats(x)
        admit(sizes := (prod(values.shape[:-1]), values.shape[-1], 0))
        return cls(None, None, _rows("x", values), sizes, values.shape, runner)

    @property
    def stages(self) -> list[Stage]:
        return [it.last for it in self._beginnings() if it.last][::-1]

    @property
    def format(self) -> str | None:
        """What it ends quantised to, if it does."""
        return self.last.kind if self.last and self.last.name == "quantize" else None

    def add(self, addend: "ArrayLike | Expression[Any]") -> "Expression[R]":
        """Add a number, a row, a column, or a matrix of the result's shape."""
        return self._with_operand("add", "the addend", addend)

    def mul(self, factor: "ArrayLike | Expression[Any]") -> "Expression[R]":
        """Multiply by a number, a row, a column, or a matrix of the result's shape."""
        return self._with_operand("mul", "the factor", factor)

    def relu(self) -> "Expression[R]":
        return self._then(Stage("relu"))

    def lookup(self, table: ArrayLike) -> "Expression[R]":
        """Apply a table from `q8mm.fit_table`."""
        return self._then(Stage("lookup", as_table(table)))

    def silu(self) -> "Expression[R]":
        return self.lookup(fitting.preset(fitting.silu))

    def gelu(self) -> "Expression[R]":
        return self.lookup(fitting.preset(fitting.gelu))

    def quantize(self, format: str | Format = "q8_0") -> "Expression[R]":
        """Quantise to a format of activations, so that the output is a `QTensor`."""
        spec = get_format(format)
        if spec.name not in OUTPUT_FORMATS:
            raise ValueError(f"an expression is quantised to {', '.join(OUTPUT_FORMATS)}, not {spec.name}")
        spec.row_bytes(self.shape[-1])
        return self._then(Stage("quantize", kind=spec.name))

    def sum(self) -> "Expression[R]":
        """Of each row, first to last. The last axis stays, with a length of 1."""
        if self.shape[-1] == 0:
            return self.of_floats(np.zeros((*self.shape[:-1], 1)), self.runner)
        return self._reduced("sum")

    def max(self) -> "Expression[R]":
        """Of each row. The last axis stays, with a length of 1."""
        if self.shape[-1] == 0:
            raise ValueError("an empty row has no largest value")
        return self._reduced("max")

    def cumsum(self) -> "Expression[R]":
        """Each row's running sums, first to last."""
        return self._reduced("cumsum")

    def rms_norm(self, eps: float) -> "Expression[R]":
        """`x / sqrt(mean(x * x) + eps)` along each row."""
        if not isinstance(eps, Real):
            raise TypeError(f"eps is a number, not {type(eps).__name__}")
        with np.errstate(over="ignore"):
            epsilon = float(np.float32(self.shape[-1] * float(eps)))
        if not (float(eps) >= 0 and np.isfinite(epsilon)):
            raise ValueError(f"eps must be 0 or more, and N times it finite in float32, unlike {eps}")
        rows = self._again("rms_norm")
        return rows.mul(rows._reduced("inverse_rms", epsilon))

    def softmax(self) -> "Expression[R]":
        """Along each row. -Inf is a mask, and gives 0."""
        rows = self._again("softmax")
        powers = rows.add(rows._reduced("negated_max"))._then(Stage("exp"))
        return powers.mul(powers._reduced("inverse_sum"))

    def run(self) -> R:
        return self.runner(self)

    def inputs(self) -> Iterator["Expression[Any]"]:
        """The expressions whose results it takes."""
        operands = (self.x, self.sums, *(stage.operand for stage in self.stages))
        return (operand for operand in operands if isinstance(operand, Expression))

    def rest(self, computed: Container["Expression[Any]"]) -> "Expression[R]":
        """The same value, continued from the longest of its beginnings that is computed anyway."""
        stages: list[Stage] = []
        for start in self._beginnings():
            if stages and start in computed and (start.last or start.w is not None):
                rest = self.of_floats(start, self.runner)
                for stage in reversed(stages):
                    rest = rest._then(stage)
                return replace(rest, shape=self.shape)
            stages += filter(None, [start.last])
        return self

    def __repr__(self) -> str:
        names = (stage.kind if stage.name == "reduce" else stage.name for stage in self.stages)
        source = "×".join(map(str, self.sizes[:2] if self.w is None else self.sizes))
        return f"Expression({', '.join([source, *names])})"

    def _beginnings(self) -> Iterator["Expression[R]"]:
        """Itself, and then each shorter one."""
        each: Expression[R] | None = self
        while each:
            yield each
            each = each.shorter

    def _again(self, name: str) -> "Expression[R]":
        """The same values, for several readers that are not each to compute them."""
        self._require_floats(name)
        return self.of_floats(self, self.runner)

    def _require_floats(self, name: str) -> None:
        if self.format:
            raise ValueError(f"{name} cannot follow quantize, whose result is no longer floats")

    def _then(self, stage: Stage) -> "Expression[R]":
        self._require_floats(stage.kind if stage.name == "reduce" else stage.name)
        # All the stages of one expression meet rows of the same length.
        start = self._again(stage.name) if self.last and self.last.name == "reduce" else self
        return replace(start, last=stage, shorter=start)

    def _reduced(self, reduction: str, epsilon: float = 0.0) -> "Expression[R]":
        longer = self._then(Stage("reduce", kind=reduction, epsilon=epsilon))
        return longer if reduction == "cumsum" else replace(longer, shape=(*self.shape[:-1], 1))

    def _with_operand(self, stage: str, name: str, given: "ArrayLike | Expression[Any]") -> "Expression[R]":
        values = given if isinstance(given, Expression) else _number_or_floats(given)
        *leading, length = values.shape
        one_row = prod(leading) == 1 and len(leading) <= len(self.shape)
        if length in (1, self.shape[-1]) and not one_row and tuple(leading) != self.shape[:-1]:
            values = _repeated(values, (*self.shape[:-1], length))
        if length not in (1, self.shape[-1]) or not (one_row or values.shape[:-1] == self.shape[:-1]):
            shapes = f"{self.shape}, {self.shape[-1:]} or {(*self.shape[:-1], 1)}"
            raise ValueError(f"{name} must be a number or have the shape {shapes}, not {values.shape}")
        return self._then(Stage(stage, _rows(name, values), "" if length == self.shape[-1] else "column"))


def _number_or_floats(given: ArrayLike) -> Floats:
    values = as_array(given)
    return as_floats([values] if values.ndim == 0 else given if isinstance(given, list | tuple) else values)


def _repeated(values: Floats | Expression[Any], shape: tuple[int, ...]) -> Floats | Expression[Any]:
    """An array, such as one mask for all heads, broadcast to this shape if it can be."""
    pairs = zip(values.shape[::-1], shape[::-1], strict=False)
    fits = len(values.shape) <= len(shape) and all(size in (1, wanted) for size, wanted in pairs)
    return np.broadcast_to(values, shape) if fits and isinstance(values, np.ndarray) else values


def _rows(name: str, values: Floats | Expression[Any]) -> Floats | Expression[Any]:
    """An operand as a job reads it: a copy as a matrix of float32, or the expression that makes one."""
    if not isinstance(values, Expression):
        with np.errstate(over="ignore"):
            return np.array(values, np.float32, order="C").reshape(prod(values.shape[:-1]), values.shape[-1])
    if values.format:
        raise ValueError(f"{name} must be floats, but this expression ends with quantize")
    return values.sums if values.w is None and values.last is None and values.sums is not None else values
