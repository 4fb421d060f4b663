"""Convolutions, as matmuls of the kernel with patches of the input."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm.device.opaque import Opaque
from q8mm.dispatch.router import Options
from q8mm.dispatch.shim import matmul
from q8mm.formats import Format, QTensor, get_format, quantize
from q8mm.formats.arrays import as_floats
from q8mm.formats.blocks import Floats

# Patches repeat each input many times over, so only this many values of them exist at once.
_SLAB_VALUES = 1 << 22
_VALUES_PER_TAP = 4  # The room that its indices take.

PerAxis = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Kernel(Opaque):
    """A kernel, flattened to one row for each output channel and filled up with zeros to whole blocks."""

    _values = ".matrix"

    matrix: QTensor
    shape: tuple[int, ...]


def quantize_kernel(w: ArrayLike, format: str | Format = "q8_0") -> Kernel:
    """Quantise a kernel of shape (out, in, *size) once, for many convolutions."""
    values = as_floats(w)
    if values.ndim < 3 or 0 in values.shape[2:]:
        raise ValueError(f"a kernel has the shape (out channels, in channels, *size), not {values.shape}")
    rows = values.reshape(len(values), prod(values.shape[1:]))
    spec = get_format(format)
    return Kernel(quantize(np.pad(rows, ((0, 0), (0, -rows.shape[1] % spec.block))), spec), values.shape)


def conv1d(
    w: ArrayLike | Kernel,
    x: ArrayLike,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    **options: Unpack[Options],
) -> Floats:
    """`w` (out, in, size) slid over `x` (..., in, length), without flipping, as in ggml and PyTorch."""
    return _convolve(1, w, x, stride, padding, dilation, options)


def conv2d(
    w: ArrayLike | Kernel,
    x: ArrayLike,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    **options: Unpack[Options],
) -> Floats:
    """`w` (out, in, height, width) slid over `x` (..., in, height, width)."""
    return _convolve(2, w, x, stride, padding, dilation, options)


def _per_axis(name: str, value: PerAxis, axes: int, least: int) -> tuple[int, ...]:
    given = np.ravel(value).tolist()
    try:
        values = tuple(map(operator.index, given if np.ndim(value) else given * axes))
    except TypeError:
        raise TypeError(f"{name} is made of whole numbers, unlike {value!r}") from None
    if len(values) != axes or min(values) < least:
        raise ValueError(f"{name} must be one number or {axes}, each at least {least}, not {value}")
    return values


def _convolve(
    axes: int,
    w: ArrayLike | Kernel,
    x: ArrayLike,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    options: Options,
) -> Floats:
    strides, paddings = _per_axis("stride", stride, axes, 1), _per_axis("padding", padding, axes, 0)
    dilations = _per_axis("dilation", dilation, axes, 1)
    kernel = w if isinstance(w, Kernel) else quantize_kernel(w)
    values = as_floats(x)
    outputs, channels, *size = kernel.shape
    if len(size) != axes or values.ndim <= axes or values.shape[-axes - 1] != channels:
        raise ValueError(
            f"conv{axes}d needs a kernel of {axes + 2} axes and an input (..., channels, {axes} more) with "
            f"its channels, not {kernel.shape} and {values.shape}"
        )
    batch, extent = values.shape[: -axes - 1], values.shape[-axes:]
    spans = [gap * (taps - 1) + 1 for gap, taps in zip(dilations, size, strict=True)]
    room = [length + 2 * pad - span for length, pad, span in zip(extent, paddings, spans, strict=True)]
    if min(room) < 0:
        raise ValueError(
            f"the kernel spans {tuple(spans)}, more than the input's {extent} with padding {paddings}"
        )

    places = [length // step + 1 for length, step in zip(room, strides, strict=True)]
    positions = (*batch, *places)
    reach = [np.arange(taps) * gap - pad for taps, gap, pad in zip(size, dilations, paddings, strict=True)]
    y = np.empty((*batch, outputs, *places), np.float32)
    width, k = prod(kernel.shape[1:]), kernel.matrix.shape[1]
    slab = max(_SLAB_VALUES // max(k, outputs, kernel.matrix.spec.block, _VALUES_PER_TAP * sum(size)), 1)
    for first in range(0, prod(positions), slab):
        where = np.unravel_index(np.arange(first, min(first + slab, prod(positions))), positions)
        rows = np.zeros((len(where[0]), k), np.float32)
        if values.size:
            taps = [
                at[:, None] * step + by for at, step, by in zip(where[-axes:], strides, reach, strict=True)
            ]
            _gather(
                values, where[:-axes], taps, rows[:, :width].reshape(len(rows), channels, *size, copy=False)
            )
        np.moveaxis(y, -axes - 1, -1)[where] = matmul(kernel.matrix, rows, **options)
    return y


def _gather(
    x: NDArray[Any], images: Sequence[NDArray[np.intp]], taps: Sequence[NDArray[np.intp]], patches: Floats
) -> None:
    """Fill (patch, channel, *tap) from each patch's image and its taps along each axis, 0 outside of `x`.

    So no padded copy of `x` is needed.
    """
    axes = len(taps)
    index = [image.reshape(-1, *[1] * axes) for image in images]
    outside: NDArray[np.bool_] = np.array(False)
    for axis, along in enumerate(taps):
        wanted = np.expand_dims(along, [1 + other for other in range(axes) if other != axis])
        index.append(wanted.clip(0, x.shape[axis - axes] - 1))
        outside = outside | (index[-1] != wanted)
    taken = np.moveaxis(x, -axes - 1, -1)[tuple(index)]
    taken[outside] = 0
    with np.errstate(over="ignore"):
        patches[...] = np.moveaxis(taken, -1, 1)
