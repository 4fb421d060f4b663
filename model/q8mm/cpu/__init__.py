"""The CPU path: the golden model's arithmetic, with its inner loops compiled once a matmul is large."""

from q8mm.cpu.path import compile_loops, matmul

__all__ = ["compile_loops", "matmul"]
