"""The operands of `x @ w.T`: checked once, in the same way for every backend."""

from math import prod

from numpy.typing import ArrayLike

from q8mm.formats.arrays import as_floats
from q8mm.formats.quantizer import quantize_floats
from q8mm.formats.sparse import SparseTensor
from q8mm.formats.tensor import QTensor

Weights = QTensor | SparseTensor


class Activations:
    """A user's `x`, converted and checked against `w`. It is not quantised until the work is accepted."""

    def __init__(self, w: Weights, x: QTensor | ArrayLike) -> None:
        self._values = x if isinstance(x, QTensor) else as_floats(x)
        self.sizes = check_shapes(w, self._values.shape, x.format if isinstance(x, QTensor) else None)
        """M, N and K."""
        self.result_shape = (*self._values.shape[:-1], len(w))
        self._spec = w.spec.activation

    def quantized(self) -> QTensor:
        """As an (M, K) matrix."""
        x = self._values
        return (x if isinstance(x, QTensor) else quantize_floats(x, self._spec)).reshape_rows()


def check_quantized(w: Weights, xq: QTensor) -> tuple[int, int, int]:
    """M, N and K for a kernel, which takes no floats."""
    if not isinstance(xq, QTensor):
        raise TypeError(f"expected quantised activations, not {type(xq).__name__}")
    return check_shapes(w, xq.shape, xq.format)


def check_shapes(w: Weights, x_shape: tuple[int, ...], x_format: str | None) -> tuple[int, int, int]:
    """M, N and K. M counts the rows of `x` over all its leading axes. Floats have no format."""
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
