"""The operands of `x @ w.T`: checked once, in the same way for every backend."""

from math import prod

from numpy.typing import ArrayLike

from q8mm.formats.quantizer import as_floats, quantize
from q8mm.formats.sparse import SparseTensor
from q8mm.formats.tensor import QTensor

Weights = QTensor | SparseTensor


def check_operands(w: Weights, x: QTensor | ArrayLike) -> tuple[int, int, int]:
    """M, N and K, without quantising anything. M counts the rows of `x` over all its leading axes."""
    if isinstance(x, QTensor):
        return check_shapes(w, x.shape, x.format)
    return check_shapes(w, as_floats(x).shape, None)


def check_quantized(w: Weights, xq: QTensor) -> tuple[int, int, int]:
    """The same for a kernel, which takes no floats."""
    if not isinstance(xq, QTensor):
        raise TypeError(f"expected quantised activations, not {type(xq).__name__}")
    return check_shapes(w, xq.shape, xq.format)


def check_shapes(w: Weights, x_shape: tuple[int, ...], x_format: str | None) -> tuple[int, int, int]:
    """The same for activations that do not exist yet. Floats have no format."""
    if not isinstance(w, QTensor | SparseTensor):
        raise TypeError(
            f"w must be a QTensor (from quantize, from_bytes or load_gguf), not {type(w).__name__}"
        )
    if not w.spec.holds_weights:
        raise ValueError(f"w is {w.format}, which is a format for activations only")
    if w.ndim != 2:
        hint = ": index it to take one matrix" if w.ndim > 2 else ""
        raise ValueError(f"w must have the shape (N, K), not {w.shape}{hint}")
    if x_format not in (None, w.spec.activation.name):
        raise ValueError(
            f"{w.format} weights take float or {w.spec.activation.name} activations, not {x_format}"
        )
    n, k = w.shape
    if x_shape[-1] != k:
        raise ValueError(f"K differs: w of shape {w.shape} has {k}, x of shape {x_shape} has {x_shape[-1]}")
    return prod(x_shape[:-1]), n, k


def prepare(w: Weights, x: QTensor | ArrayLike) -> tuple[QTensor, tuple[int, ...]]:
    """The activations as a quantised (M, K) matrix, and the shape that the result is to have."""
    x = x if isinstance(x, QTensor) else as_floats(x)
    _, n, _ = check_operands(w, x)
    xq = x if isinstance(x, QTensor) else quantize(x, w.spec.activation)
    return xq.reshape_rows(), (*xq.data.shape[:-1], n)
