"""Equality of results: every bit, except that any NaN equals any NaN."""

import numpy as np
from numpy.typing import NDArray


def mismatches(a: NDArray[np.float32], b: NDArray[np.float32]) -> NDArray[np.intp]:
    """The indices at which two float32 arrays differ, one a row, as `np.argwhere` gives them."""
    if a.dtype != np.float32 or b.dtype != np.float32:
        raise TypeError(f"results are compared as float32, not as {a.dtype} and {b.dtype}")
    if a.shape != b.shape:
        raise ValueError(f"the shapes differ: {a.shape} and {b.shape}")
    differ = a.view(np.uint32) != b.view(np.uint32)
    if not differ.any():
        return np.empty((0, a.ndim), np.intp)
    return np.argwhere(differ & ~(np.isnan(a) & np.isnan(b)))
