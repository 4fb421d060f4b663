"""Equality of results: every bit, except that any NaN equals any NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.arrays import as_array


def mismatches(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.intp]:
    """Where two arrays of float32 or of bytes differ: one index a row, as `np.argwhere` gives them."""
    a, b = as_array(a), as_array(b)
    if a.dtype != b.dtype or a.dtype not in (np.float32, np.uint8):
        raise TypeError(f"results are compared as float32 or as bytes, not as {a.dtype} and {b.dtype}")
    if a.shape != b.shape:
        raise ValueError(f"the shapes differ: {a.shape} and {b.shape}")
    if a.dtype == np.uint8:
        return np.argwhere(a != b)
    differ = a.view(np.uint32) != b.view(np.uint32)
    if not differ.any():
        return np.empty((0, a.ndim), np.intp)
    return np.argwhere(differ & ~(np.isnan(a) & np.isnan(b)))
