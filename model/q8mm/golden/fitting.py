"""Fitting a table to a function, and the tables of SiLU and GELU."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.arrays import as_array, as_floats
from q8mm.formats.blocks import Floats
from q8mm.golden.table import BORDERS, LINES, as_table, lookup

_FAR = 2.0**20
_LARGEST = float(np.finfo(np.float32).max)
_FIT_POINTS, _CHECK_POINTS = 65, 2049  # on each line

Function = Callable[[NDArray[np.float64]], NDArray[np.float64]]


def fit_table(
    function: Function, *, range: tuple[float, float] = (-np.inf, np.inf), tolerance: float = 0.01
) -> Floats:
    """The table nearest to a function, which is given arrays of float64. It is exact at 0.

    Each line that reaches into the range must follow the function all along, or this raises `ValueError`.
    The others give NaN. An error counts as a share of the function's value, or of 1 where that is smaller;
    a function that stays below 1 is measured against its peak.
    """
    low, high = _bounds(range)
    if not 0 < tolerance < np.inf:
        raise ValueError(f"the tolerance must be a number above 0, not {tolerance}")
    x = _inputs_of_each_line()
    used = np.flatnonzero((x.min(axis=1) <= high) & (x.max(axis=1) >= low))
    x = x[used]
    table = np.full((LINES, 2), np.nan, np.float32)
    with np.errstate(all="ignore"):
        table[used] = _fit_lines(function, x)
        wanted, given = _values(function, x), lookup(table, x.astype(np.float32))
        floor = min(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 1) or 1
        errors = np.nan_to_num(
            abs(given - wanted) / np.maximum(abs(wanted), floor), nan=np.inf, posinf=np.inf
        )
        errors[given == wanted.astype(np.float32)] = 0  # Both may overflow.
    # A range from 0 needs the first negative line only for -0, and does without one that does not fit.
    spare = (low == 0) & np.signbit(x[:, 0]) & (errors.max(axis=1) > tolerance)
    table[used[spare]], errors[spare] = np.nan, 0
    if errors.max() > tolerance:
        # A value that is not finite spoils its whole line, so that is the place to name.
        causes = np.isinf(errors) & ~np.isfinite(wanted)
        worst = np.unravel_index((causes if causes.any() else errors).argmax(), errors.shape)
        where = "" if low <= x[worst] <= high else ", on a line that reaches into the range"
        raise ValueError(
            f"a table cannot follow this function: at {x[worst]:.6g}{where}, it gives {given[worst]:.6g} "
            f"for {wanted[worst]:.6g}, an error of {errors[worst]:.3g} where the tolerance is {tolerance:g}. "
            f"State a narrower range=(low, high) or a larger tolerance. From ±{BORDERS[-1]:g} outwards "
            "a table is one straight line, so the range of a function that is curved there must end before."
        )
    return as_table(table)


def _bounds(range: tuple[float, float]) -> tuple[float, float]:
    bounds = as_floats(range).astype(np.float64)
    if bounds.shape != (2,) or not np.less(*bounds.clip(-_LARGEST, _LARGEST)):
        raise ValueError(f"a range is (low, high) with low below high, not {range}")
    return bounds[0], bounds[1]


def _inputs_of_each_line() -> NDArray[np.float64]:
    """Rows of float32 values, from the least magnitude that a line serves to the greatest."""
    inner = np.linspace(np.append(0, BORDERS[:-1]), np.nextafter(BORDERS, 0), _CHECK_POINTS, axis=1)
    x = np.vstack([inner, np.geomspace(float(BORDERS[-1]), _LARGEST, _CHECK_POINTS)]).astype(np.float32)
    return np.vstack([x, -x]).astype(np.float64)


def _fit_lines(function: Function, inputs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each chord, moved to the middle of its error. The outermost line is the function's asymptote."""
    first, last = inputs[:, 0], inputs[:, -1]
    outer = abs(last) == _LARGEST
    starts = np.where(outer, np.copysign(_FAR, last), first)
    ends = np.where(
        outer, 2 * starts, np.nextafter(last.astype(np.float32), np.copysign(np.inf, last), dtype="f4")
    )
    x = np.linspace(starts, ends, _FIT_POINTS, axis=1)
    y = _values(function, x)
    slopes = _slopes(x, y)
    # Any slope that is left at 2^20 would make a bounded function grow without bound.
    farthest = last[:, None] * [0.5, 1]
    final = _slopes(farthest, _values(function, farthest))
    slopes = np.where(outer & np.isfinite(final), final, slopes)
    rest = y - slopes[:, None] * x
    intercepts = np.where(first == 0, rest[:, 0], (rest.min(axis=1) + rest.max(axis=1)) / 2)
    return np.stack([slopes, intercepts], axis=1)


def _slopes(x: NDArray[np.float64], y: NDArray[np.float64]) -> Floats:
    return np.divide(y[:, -1] - y[:, 0], x[:, -1] - x[:, 0]).astype(np.float32)


def _values(function: Function, x: NDArray[np.float64]) -> NDArray[np.float64]:
    y = as_array(function(x.copy()))
    if y.shape != x.shape or y.dtype.kind not in "fiub":
        raise ValueError(
            f"the function must give a real number for each input, not {y.dtype} of shape {y.shape}"
        )
    return y.astype(np.float64)


def silu(x: NDArray[np.float64]) -> NDArray[np.float64]:
    result: NDArray[np.float64] = x / (1 + np.exp(-x))
    return result


def gelu(x: NDArray[np.float64]) -> NDArray[np.float64]:
    """The tanh form, which is `ggml_gelu`."""
    result: NDArray[np.float64] = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    return result


@cache
def preset(function: Function) -> Floats:
    return fit_table(function)
