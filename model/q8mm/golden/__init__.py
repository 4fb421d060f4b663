"""The golden model: ggml's scalar kernels, bit for bit, in NumPy."""

from q8mm.golden.compare import mismatches
from q8mm.golden.kernel import matmul, running_sums

__all__ = ["matmul", "mismatches", "running_sums"]
