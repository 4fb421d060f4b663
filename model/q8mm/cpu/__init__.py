"""The CPU path: the golden model's arithmetic, compiled for this machine once there is enough work."""

from q8mm.cpu.path import compile_loops, matmul

__all__ = ["compile_loops", "matmul"]
