"""Functions as tables of straight lines, which is how the core computes an activation."""

import numpy as np
from numpy.typing import ArrayLike

from q8mm.formats.arrays import as_array
from q8mm.formats.blocks import Floats

LINES = 128
"""A table is (LINES, 2) float32: the slope and the intercept of each line. Negative inputs come second."""

# A line is chosen by the sign, the exponent and the first three fraction bits: eight to an octave, from 1/16.
_KEY_SHIFT = 20
_FIRST_KEY = int(np.float32(1 / 16).view(np.uint32)) >> _KEY_SHIFT
_SIDE = LINES // 2
BORDERS = ((_FIRST_KEY + np.arange(1, _SIDE, dtype=np.int32)) << _KEY_SHIFT).view(np.float32)
"""The magnitudes at which one line gives way to the next."""


def as_table(table: ArrayLike) -> Floats:
    lines = as_array(table).astype(np.float32)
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
