"""Other arithmetic than ggml's, and comparing results with it."""

from q8mm.reference.arithmetic import Arithmetic
from q8mm.reference.comparison import GGML, Comparison, Reference, compare

__all__ = ["GGML", "Arithmetic", "Comparison", "Reference", "compare"]
