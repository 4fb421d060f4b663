"""Where a matmul goes, and what decides that."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Route:
    backend: str  # "rtl" or "cpu"
    reason: str
    cause: str
    """The kind of reason, without the numbers, for counting."""

    def __post_init__(self) -> None:
        if self.backend not in ("rtl", "cpu"):
            raise ValueError(f"a route leads to rtl or cpu, not {self.backend!r}")


class Policy(Protocol):
    """What `auto` asks."""

    def decide(self, m: int, n: int, k: int, format: str) -> Route: ...
