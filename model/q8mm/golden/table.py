"""Functions as tables of straight lines, which is how the core computes an activation."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm.formats.blocks import Floats

LINES = 128
"""A table is (LINES, 2) float32: the slope and the intercept of each line. Negative inputs come second."""

# A line is chosen by the sign, the exponent and the first three fraction bits: eight to an octave, from 1/16.
_KEY_SHIFT = 20
_FIRST_KEY = int(np.float32(1 / 16).view(np.uint32)) >> _KEY_SHIFT
_SIDE = LINES // 2
BORDERS = ((_FIRST_KEY + np.arange(1, _SIDE, dtype=np.int32)) << _KEY_SHIFT).view(np.float32)
"""The magnitudes at which one line gives way to the next."""
_FAR = 2.0**20

Function = Callable[[NDArray[np.float64]], NDArray[np.float64]]


def as_table(table: ArrayLike) -> Floats:
    lines = np.array(table, np.float32)
    if lines.shape != (LINES, 2):
        raise ValueError(f"a table has the shape ({LINES}, 2), of slopes and intercepts, not {lines.shape}")
    lines.setflags(write=False)
    return lines


def lookup(table: Floats, x: Floats) -> Floats:
    """`slope * x + intercept`, with both steps rounded to float32."""
    key = np.abs(x).view(np.int32) >> _KEY_SHIFT
    line = np.clip(key - _FIRST_KEY, 0, _SIDE - 1) + _SIDE * np.signbit(x)
    with np.errstate(all="ignore"):
        y: Floats = table[:, 0][line] * x + table[:, 1][line]
    return y


def fit_table(function: Function) -> Floats:
    """The table nearest to a function, which is given arrays of float64.

    It is exact at 0. From 15 outwards it follows the function's asymptote.
    """
    edges = (
        ((_FIRST_KEY + np.arange(_SIDE, dtype=np.int32)) << _KEY_SHIFT).view(np.float32).astype(np.float64)
    )
    starts, ends = np.append(0, np.append(edges[1:-1], _FAR)), np.append(edges[1:], 2 * _FAR)
    x = np.linspace(np.append(starts, -starts), np.append(ends, -ends), 65, axis=1)
    with np.errstate(all="ignore"):
        y = function(x)
    slopes = ((y[:, -1] - y[:, 0]) / (x[:, -1] - x[:, 0])).astype(np.float32)
    rest = y - slopes[:, None] * x
    intercepts = np.where(x[:, 0] == 0, rest[:, 0], (rest.min(axis=1) + rest.max(axis=1)) / 2)
    return as_table(np.stack([slopes, intercepts], axis=1))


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
