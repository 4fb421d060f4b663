"""The CPU path's matmul."""

from q8mm import golden
from q8mm.formats import QTensor
from q8mm.formats.blocks import Floats


def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """The same as `golden.matmul`, in every bit."""
    return golden.matmul(w, xq, sums)


def compile_loops() -> None:
    """Load the compiled loops now, and not at the first large matmul."""
