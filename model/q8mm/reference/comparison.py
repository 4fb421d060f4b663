"""Comparing a result with a reference: bit for bit, or within a tolerance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm import golden
from q8mm.device.job import Job, Output
from q8mm.formats import Format, QTensor
from q8mm.formats.arrays import as_array
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Activations, Weights
from q8mm.reference import exact
from q8mm.reference.arithmetic import Arithmetic, Function
from q8mm.reference.bounds import reach, wrong_sums

_LAST_PLACE = float(np.finfo(np.float32).eps)


class Reference:
    """What results are compared with, and how closely.

    Without a tolerance every bit must agree. With one, an output passes if it is within that many times the
    sum of its terms' magnitudes, or if it and the reference are both non-finite.
    """

    def __init__(
        self, arithmetic: str | Function | Arithmetic = "ggml", tolerance: float | None = None
    ) -> None:
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise ValueError(f"a tolerance is a number, 0 or more, not {tolerance}")
        self.arithmetic = Arithmetic(arithmetic)
        self.tolerance = None if tolerance is None else float(tolerance)

    def __repr__(self) -> str:
        return f"Reference({self.arithmetic.name!r}, {self.tolerance})"

    @property
    def options(self) -> list[str]:
        """What a command line needs to choose it."""
        words = [] if self.arithmetic.name == "ggml" else ["--reference", self.arithmetic.name]
        return words if self.tolerance is None else [*words, "--tolerance", repr(self.tolerance)]

    @property
    def verdict(self) -> str:
        """What holds of results that pass."""
        if self.tolerance is not None:
            return f"every output is within the tolerance {self.tolerance:g} of {self.arithmetic.title}"
        return f"no bit differs from {self.arithmetic.title}" if self.options else "no bit differs"

    def expected(self, job: Job) -> Output:
        return self.arithmetic.output(job)

    def mismatches(self, job: Job, actual: Output) -> NDArray[np.intp]:
        return Comparison(job, actual, self).mismatches


GGML = Reference()
"""The default: every bit equals ggml's."""


@dataclass(frozen=True)
class Errors:
    """Of the outputs that are finite on both sides."""

    largest: float
    rms: float
    non_finite: int
    """How many outputs are finite on one side only."""

    @classmethod
    def between(cls, a: Floats, b: Floats) -> "Errors":
        both = np.isfinite(a) & np.isfinite(b)
        errors = np.abs(a[both].astype(np.float64) - b[both])
        rms = math.sqrt(errors @ errors / max(errors.size, 1))
        return cls(float(errors.max(initial=0)), rms, int(np.count_nonzero(np.isfinite(a) != np.isfinite(b))))

    def __str__(self) -> str:
        lost = f", and {self.non_finite:,} finite on one side only" if self.non_finite else ""
        return f"largest {self.largest:.3g}, RMS {self.rms:.3g}{lost}"


class Comparison:
    """A job's output beside a reference. It is true if the output passes, and its text gives the errors."""

    def __init__(self, job: Job, actual: Output, reference: Reference = GGML) -> None:
        self.job, self.actual, self.reference = job, actual, reference
        sums = reference.arithmetic(job.dense_w(), job.x, job.sums)
        self.expected = job.apply_stages(sums if reference.tolerance is None else sums.copy())
        self.mismatches = golden.mismatches(actual, self.expected)
        """The indices that fail, one a row. In a quantised output they count bytes."""
        if reference.tolerance is not None and len(self.mismatches):
            self.mismatches = np.argwhere(self._outside(sums, reference.tolerance))
            if spec := job.output_format:
                blocks, places = np.divmod(self.mismatches[:, 1], spec.block)
                self.mismatches[:, 1] = blocks * spec.block_bytes + first_quant(spec) + places

    def __bool__(self) -> bool:
        return not len(self.mismatches)

    def __repr__(self) -> str:
        return "\n".join((self.reference.verdict if self else self.headline, *self.diagnosis()))

    @property
    def headline(self) -> str:
        count, reference = len(self.mismatches), self.reference
        if reference.tolerance is not None:
            how = f"are beyond the tolerance {reference.tolerance:g} of {reference.arithmetic.title}"
        else:
            how = f"differ from {reference.arithmetic.title}" if reference.options else "differ"
        what = "quantised bytes" if self.job.quantize else f"of {self.actual.size} outputs"
        return f"{count} {what} {how}"

    @cached_property
    def errors(self) -> dict[str, Errors]:
        """Against `ggml` and against `exact`."""
        return {name: Errors.between(self._values(self.actual), y) for name, y in self._yardsticks.items()}

    @cached_property
    def rounding_tolerance(self) -> float | None:
        """If float32 rounding alone can explain the errors, a tolerance that covers it at this K."""
        _, n, k = self.job.shape
        # No format adds more than two terms for every 32 values. Each sum, and a term's own three steps,
        # may lose a whole last place, as in an adder that truncates.
        worst = (k // 16 + 3 + n * bool(self.job.reduce)) * _LAST_PLACE
        if self._outside(self._exact_sums, worst).any():
            return None
        return float(f"1e{math.ceil(math.log10(worst))}")

    def diagnosis(self) -> Iterator[str]:
        if self.job.stream:  # It has no matmul, so all references agree.
            yield f"error against the golden model: {self.errors['ggml']}"
        else:
            yield f"error against ggml:           {self.errors['ggml']}"
            yield f"error against the exact sum:  {self.errors['exact']}"
            yield f"ggml against the exact sum:   {Errors.between(*self._yardsticks.values())}"
        if self:
            return
        if not len(golden.mismatches(self.actual, self._exact_output)):
            yield "This looks like rounding alone: every bit equals the exact sum. Try --reference exact"
        elif self.rounding_tolerance:
            options = " ".join(Reference("exact", self.rounding_tolerance).options)
            yield f"This looks like rounding alone. If that is meant, try {options}"
        else:
            yield "This is more than the rounding of float32 can explain."

    @cached_property
    def _exact_sums(self) -> Floats:
        return exact.matmul(self.job.dense_w(), self.job.x, self.job.sums)

    @cached_property
    def _exact_output(self) -> Output:
        return self.job.apply_stages(self._exact_sums.copy())

    @cached_property
    def _yardsticks(self) -> dict[str, Floats]:
        return {"ggml": self._values(self.job.expected()), "exact": self._values(self._exact_output)}

    @cached_property
    def magnitudes(self) -> exact.Doubles:
        """For each output, the sum of its terms' magnitudes."""
        return exact.magnitudes(self.job.dense_w(), self.job.x, self.job.sums)

    def _values(self, output: Output) -> Floats:
        with np.errstate(all="ignore"):
            return QTensor(spec, output).dequantize() if (spec := self.job.output_format) else output

    def _outside(self, sums: Floats, tolerance: float) -> NDArray[np.bool_]:
        """Which outputs the job's stages cannot make of any sum that is within the tolerance of `sums`."""
        actual, expected = self._values(self.actual), self._values(self.job.apply_stages(sums.copy()))
        with np.errstate(all="ignore"):
            low, high = reach(self.job, sums, tolerance * self.magnitudes)
        inside = (actual == expected) | ((low <= actual) & (actual <= high))
        if spec := self.job.output_format:
            inside &= ~wrong_sums(spec, self.actual)
        outside: NDArray[np.bool_] = ~inside & (np.isfinite(expected) | np.isfinite(actual))
        return outside


def compare(
    w: Weights,
    x: QTensor | ArrayLike,
    y: ArrayLike,
    *,
    reference: str | Function = "ggml",
    tolerance: float | None = None,
) -> Comparison:
    """Compare float32 `y` with `x @ w.T`, as `assert compare(w, x, y, reference="exact", tolerance=1e-6)`."""
    given, y = Activations(w, x), as_array(y)
    xq, shape = given.quantized(), given.result_shape
    if y.shape != shape:
        raise ValueError(f"y must have the shape {shape}, not {y.shape}")
    return Comparison(Job(w, xq), y.reshape(len(xq), len(w)), Reference(reference, tolerance))


def first_quant(spec: Format) -> int:
    """Where the quants begin in a block of a job's output."""
    return sum(spec.layout[name].itemsize for name in spec.fields[: spec.fields.index("qs")])
