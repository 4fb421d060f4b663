"""A node of one of ggml's graphs, by its types and shapes."""

from collections.abc import Collection
from dataclasses import dataclass
from math import prod

from q8mm.bridge.experts import typical_rows
from q8mm.device.job import MAX_SIZE
from q8mm.formats import FORMATS

_FLASH_ATTENTION = "FLASH_ATTN_EXT"


@dataclass(frozen=True)
class Op:
    """w and x are its first two sources. Shapes are in NumPy's order: two batch axes, then a matrix.

    For MUL_MAT_ID, w is (1, experts, N, K), y is (1, tokens, used, N), and x is (1, tokens, R, K), where R
    divides `used`. For flash attention, w are the queries and x the keys.
    """

    operation: str
    w_type: str
    x_type: str
    w_shape: tuple[int, ...]
    x_shape: tuple[int, ...]
    y_shape: tuple[int, ...]
    whole_rows: bool

    @property
    def is_matmul(self) -> bool:
        return self.operation in ("MUL_MAT", "MUL_MAT_ID")

    @property
    def stored_type(self) -> str:
        """That of the weights, or of the keys."""
        return self.x_type if self.operation == _FLASH_ATTENTION else self.w_type

    @property
    def has_floats(self) -> bool:
        return self.stored_type in ("f32", "f16", "bf16")

    @property
    def is_attention(self) -> bool:
        """Without flash attention, it is matmuls of floats, one for each head."""
        by_heads = self.operation == "MUL_MAT" and self.has_floats and self.y_shape[1] > 1
        return by_heads or self.operation == _FLASH_ATTENTION

    @property
    def has_experts(self) -> bool:
        return self.operation == "MUL_MAT_ID"

    @property
    def is_consistent(self) -> bool:
        w, x, y = self.w_shape, self.x_shape, self.y_shape
        if not all((*w, *x)) or (x[:2], x[3], w[2]) != (y[:2], w[3], y[3]):
            return False
        if self.has_experts:
            return w[0] == y[0] == 1 and y[2] % x[2] == 0
        return x[2] == y[2] and y[0] % w[0] == y[1] % w[1] == 0

    @property
    def macs(self) -> int:
        w, x, y = self.w_shape, self.x_shape, self.y_shape
        if self.is_matmul:
            return prod(y) * w[3]
        if self.operation == _FLASH_ATTENTION:
            return prod(w[:3]) * x[2] * (w[3] + y[3])
        # For each token, a recurrence updates its state and reads it out. The gated ones also read it first.
        if self.operation == "SSM_SCAN":
            return 2 * prod(x) * w[3]
        return 3 * prod(w[:2]) * w[3] * y[3] if self.operation.startswith(("GATED_", "RWKV_")) else 0

    @property
    def job_shape(self) -> tuple[int, int, int]:
        """M, N and K of the job for one matrix of w, with all the rows that it is broadcast to.

        An expert's M depends on the tokens, so this is the most that one gets if the rows are spread evenly.
        """
        *batch, n, k = self.w_shape
        return -(-prod(self.y_shape[:-1]) // prod(batch)), n, k

    @property
    def rows_of_jobs(self) -> tuple[int, ...]:
        """A matmul's M for each matrix of w in use. For experts, it is that of typical picks."""
        matrices = prod(self.w_shape[:2])
        if not self.macs:
            return ()
        return (
            typical_rows(matrices, *self.y_shape[1:3])
            if self.has_experts
            else (self.job_shape[0],) * matrices
        )

    def obstacle(self, formats: Collection[str]) -> str | None:
        """Why a core with these formats cannot take it, or None if it can."""
        if not self.is_matmul:
            return "attention" if self.is_attention else "recurrence" if self.macs else "no matmul"
        if self.w_type not in formats:
            return f"the core lacks {self.w_type}"
        spec = FORMATS[self.w_type]
        if self.x_type not in ("f32", spec.activation.name):
            return f"{self.x_type} activations"
        if not self.macs:
            return "empty"
        if not self.whole_rows or self.w_shape[-1] % spec.block:
            return "broken rows"
        return "too large" if max(self.job_shape) > MAX_SIZE else None
