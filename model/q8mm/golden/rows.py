"""What the core computes along a row, and its exponential. Norms and softmax are made of these."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.blocks import Floats

Integers = NDArray[np.int64]
Doubles = NDArray[np.float64]

_FRACTION = 23  # bits of a float32
_GROUP = 32  # floats whose terms are aligned at once
_UNIT = 294  # A term (m, p) is worth m * 2^(p - _UNIT).
_LOG2_E = 12102203  # times 2^23
_POWERS = np.rint(2 ** (24 - np.arange(65) / 64)).astype(np.int64)


def exp(x: Floats) -> Floats:
    """e^-|x|, as a power of two that is interpolated between 64 points an octave. Below 2^-126 it is 0."""
    fixed = (np.fmin(np.abs(x), 128) * 2**20).astype(np.int64)
    power = fixed * _LOG2_E >> 23
    octaves, point, between = power >> 20, power >> 14 & 63, power & 16383
    significand = _POWERS[point] - ((_POWERS[point] - _POWERS[point + 1]) * between >> 14)
    bits = np.where(octaves > 125, 0, ((125 - octaves) << _FRACTION) + significand)
    return np.where(np.isnan(x), x, bits.astype(np.int32).view(np.float32))


def cumsum(x: Floats, _: float) -> Floats:
    """First to last, rounded after each."""
    return np.add.accumulate(x, axis=1)


def largest(x: Floats, _: float) -> Floats:
    """NaN if the row has one. +0 is above -0."""
    most: Floats = x.max(axis=1, keepdims=True)
    zero = np.where(np.signbit(x).all(axis=1, keepdims=True), np.float32(-0.0), np.float32(0))
    return np.where(most == 0, zero, most)


def inverse_sum(x: Floats, epsilon: float) -> Floats:
    """1 / (epsilon + the sum of the magnitudes)."""
    total = _wide_sum(*_magnitude_terms(x), epsilon)
    return _unless_spoilt(_chop(1 / total), x, epsilon)


def inverse_rms(x: Floats, epsilon: float) -> Floats:
    """sqrt(N / (epsilon + the sum of the squares))."""
    significand, exponent = _fields(x)
    total = _wide_sum(significand * significand >> 6, 2 * exponent, epsilon)
    return _unless_spoilt(_chop(np.sqrt(_chop(x.shape[1] / total))), x, epsilon)


REDUCTIONS: Mapping[str, Callable[[Floats, float], Floats]] = {
    "sum": lambda x, _: cumsum(x, _)[:, -1:],
    "max": largest,
    "cumsum": cumsum,
    "negated_max": lambda x, _: -largest(x, _),
    "inverse_sum": inverse_sum,
    "inverse_rms": inverse_rms,
}
"""Each takes rows that are not empty, and an epsilon. It gives one column, but for `cumsum`."""


def _fields(x: Floats) -> tuple[Integers, Integers]:
    """The significand, and the exponent field, which for a subnormal counts as 1."""
    bits = np.abs(x).view(np.int32).astype(np.int64)
    exponent = np.maximum(bits >> _FRACTION, 1)
    return bits - (exponent - 1 << _FRACTION), exponent


def _magnitude_terms(x: Floats) -> tuple[Integers, Integers]:
    significand, exponent = _fields(x)
    return significand << 17, exponent + 127


def _wide_sum(terms: Integers, powers: Integers, epsilon: float) -> Doubles:
    """Each row's terms in a 64-bit integer, which is shifted down whenever a group brings a greater power."""
    total, level = _magnitude_terms(np.array([epsilon], np.float32))
    level *= total > 0
    starts = np.arange(0, terms.shape[1], _GROUP)
    levels = np.maximum.accumulate(np.maximum.reduceat(powers, starts, axis=1).clip(level), axis=1)
    aligned = terms >> levels.repeat(_GROUP, axis=1)[:, : terms.shape[1]] - powers
    # Between two rises of any row's level the terms simply add up.
    rises = np.flatnonzero(np.diff(levels, axis=1, prepend=-1).any(axis=0))
    for sums, higher in zip(np.add.reduceat(aligned, starts[rises], axis=1).T, levels.T[rises], strict=True):
        total, level = (total >> higher - level) + sums, higher
    excess = np.frexp(total >> 24)[1]  # bits over 24
    chopped: Doubles = np.ldexp(total >> excess, excess + level - _UNIT)
    return chopped[:, None]


def _chop(values: Doubles) -> Doubles:
    """Cut off to 24 significant bits."""
    return (values.view(np.int64) >> 29 << 29).view(np.float64)


def _unless_spoilt(results: Doubles, x: Floats, epsilon: float) -> Floats:
    finite = np.isfinite(x).all(axis=1, keepdims=True) & np.isfinite(np.float32(epsilon))
    return np.where(finite, results, np.nan).astype(np.float32)
