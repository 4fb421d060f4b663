"""Chooses between NumPy, which starts at once, and compiled loops, which take a moment to load."""

from q8mm.formats import BLOCK, Format, QTensor
from q8mm.formats.blocks import Blocks, Floats
from q8mm.golden.kernel import Kernel, multiply, numpy_kernel

COMPILED_FROM_MACS = 1 << 22
"""A matmul this large loads the compiled loops, which then serve all sizes."""

_kernel: Kernel = numpy_kernel


def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """The same as `golden.matmul`, in every bit."""
    return multiply(_by_size, w, xq, sums)


def compile_loops() -> None:
    """Load the compiled loops now, and not at the first large matmul."""
    global _kernel
    from q8mm.cpu.loops import kernel  # Importing Numba takes longer than a thousand small matmuls.

    _kernel = kernel


def _by_size(spec: Format, w: Blocks, x: Blocks, y: Floats) -> None:
    if w.size * BLOCK * len(x) >= COMPILED_FROM_MACS:
        compile_loops()
    _kernel(spec, w, x, y)
