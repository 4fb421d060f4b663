"""A matmul with the stages that follow it. Describing one runs nothing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from q8mm.device.opaque import Opaque
from q8mm.formats import FORMATS, QTensor
from q8mm.formats.arrays import as_floats
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Activations, Weights, check_shapes
from q8mm.golden import fitting
from q8mm.golden.table import as_table

R = TypeVar("R")


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    feature: str  # "add", "relu", "lookup" or "quantize"
    operand: "Floats | Expression[Any] | None" = None
    before: "Stage | None" = None  # Linked, so that a longer expression shares the stages of the shorter.


@dataclass(frozen=True, eq=False, repr=False)
class Expression(Opaque, Generic[R]):
    """Each method gives a longer expression, and leaves this one as it is. Float operands are copied."""

    _values = ".run().output"

    w: Weights
    x: "QTensor | Expression[Any]"
    sums: "Floats | Expression[Any] | None"
    shape: tuple[int, ...]
    """Of the result, in values."""
    runner: Callable[["Expression[R]"], R]
    last: Stage | None = None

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
            admit(check_shapes(w, x.shape, "q8_0" if x.is_quantized else None))
            operand, shape = x, (*x.shape[:-1], len(w))
        else:
            given = x if isinstance(x, Activations) else Activations(w, x)
            admit(given.sizes)
            operand, shape = given.quantized(), given.result_shape
        return cls(w, operand, None if sums is None else _like_output("sums", sums, shape), shape, runner)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """M, N and K."""
        return prod(self.shape[:-1]), self.w.shape[0], self.w.shape[1]

    @property
    def stages(self) -> list[Stage]:
        stages, stage = [], self.last
        while stage:
            stages.append(stage)
            stage = stage.before
        return stages[::-1]

    @property
    def is_quantized(self) -> bool:
        return self.last is not None and self.last.feature == "quantize"

    def add(self, addend: "ArrayLike | Expression[Any]") -> Self:
        """Add a bias of shape (N,), or a residual of the result's shape."""
        return self._then("add", _like_output("the addend", addend, self.shape, bias=True))

    def relu(self) -> Self:
        return self._then("relu")

    def lookup(self, table: ArrayLike) -> Self:
        """Apply a table from `q8mm.fit_table`."""
        return self._then("lookup", as_table(table))

    def silu(self) -> Self:
        return self.lookup(fitting.preset(fitting.silu))

    def gelu(self) -> Self:
        return self.lookup(fitting.preset(fitting.gelu))

    def quantize(self) -> Self:
        """Quantise to Q8_0, so that the output is a `QTensor`."""
        FORMATS["q8_0"].row_bytes(self.shape[-1])
        return self._then("quantize")

    def run(self) -> R:
        return self.runner(self)

    def inputs(self) -> Iterator["Expression[Any]"]:
        """The expressions whose results it takes."""
        operands = (self.x, self.sums, *(stage.operand for stage in self.stages))
        return (operand for operand in operands if isinstance(operand, Expression))

    def __repr__(self) -> str:
        steps = ["×".join(map(str, self.sizes)), *(stage.feature for stage in self.stages)]
        return f"Expression({', '.join(steps)})"

    def _then(self, feature: str, operand: "Floats | Expression[Any] | None" = None) -> Self:
        if self.is_quantized:
            raise ValueError(f"{feature} cannot follow quantize, whose result is no longer floats")
        return replace(self, last=Stage(feature, operand, self.last))


def _like_output(
    name: str, operand: ArrayLike | Expression[Any], shape: tuple[int, ...], *, bias: bool = False
) -> Floats | Expression[Any]:
    values = operand if isinstance(operand, Expression) else as_floats(operand)
    one_row = (
        values.shape[-1] == shape[-1] and prod(values.shape[:-1]) == 1 and len(values.shape) <= len(shape) + 1
    )
    if values.shape != shape and not (bias and one_row):
        wanted = f"{shape} or {shape[-1:]}" if bias else str(shape)
        raise ValueError(f"{name} must have the shape {wanted}, not {values.shape}")
    if isinstance(values, Expression):
        if values.is_quantized:
            raise ValueError(f"{name} must be floats, but this expression ends with quantize")
        return values
    with np.errstate(over="ignore"):
        return np.array(values, np.float32, order="C").reshape(prod(values.shape[:-1]), shape[-1])
