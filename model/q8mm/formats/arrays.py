"""The one way in for a user's arrays, and the way out for the values of a quantised tensor."""

import sys
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from q8mm.formats.blocks import Floats


class Quantized:
    """To NumPy a quantised tensor is its float values."""

    def dequantize(self) -> Floats:
        raise NotImplementedError

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"the values of {self!r} cannot be had without a copy")
        return np.asarray(self.dequantize(), dtype)

    def __eq__(self, other: object) -> Any:
        """With an array or a number, value by value. Each kind of tensor adds what two tensors give."""
        if isinstance(other, np.ndarray | Number | list | tuple):
            return self.dequantize() == other
        return NotImplemented

    def __ne__(self, other: object) -> Any:
        equal = self == other
        return not equal if isinstance(equal, bool) else ~equal


def as_array(array: ArrayLike) -> NDArray[Any]:
    """`np.asarray`, which also takes PyTorch's tensors, and drops no mask."""
    return array if type(array) is np.ndarray else np.asarray(_plain(array))


def as_floats(array: ArrayLike) -> NDArray[Any]:
    """`array` as a NumPy array of some float type with at least one axis, not copied if it is one."""
    values = as_array(array)
    if values.dtype.kind in "iu" and isinstance(array, list | tuple):
        values = values.astype(np.float32)
    # Integer arrays are most often quants or packed bytes, which would give a wrong result in silence.
    if values.dtype.kind != "f" and "float" not in values.dtype.name:  # the name admits bfloat16
        given = f"an array of {values.dtype}" if values.ndim else type(array).__name__
        raise TypeError(f"expected an array of floats, not {given}")
    if values.ndim == 0:
        raise ValueError(f"expected rows of K values, not the scalar {values}")
    return values


def refuse_mask(array: object) -> None:
    if np.ma.is_masked(array):
        raise ValueError(
            "the array has masked values, and q8mm has no masks: say what they stand for, as by .filled(0)"
        )


def _plain(array: Any) -> Any:
    if isinstance(array, Quantized):
        raise TypeError(f"expected floats, but {array!r} is already quantised: call its dequantize() first")
    if isinstance(array, list | tuple):
        return array if {float, int}.issuperset(map(type, array)) else [_plain(part) for part in array]
    torch = sys.modules.get("torch")  # Whoever has one of its tensors has imported it.
    if torch and isinstance(array, torch.Tensor):
        narrow = array.is_floating_point() and array.dtype not in (torch.float16, torch.float64)
        return (array.detach().float() if narrow else array).numpy(force=True)  # NumPy lacks bfloat16.
    refuse_mask(array)
    return array
