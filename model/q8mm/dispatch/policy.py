"""Choosing a backend from the shape alone. The RTL and the CPU give the same bits, so no choice is wrong."""

import os
from dataclasses import dataclass

from q8mm.dispatch.adaptive import saved_policy
from q8mm.dispatch.route import Policy, Route
from q8mm.reference.arithmetic import Arithmetic, Function
from q8mm.simulator.config import whole_number

BACKENDS = ("auto", "rtl", "cpu")


@dataclass(frozen=True)
class Threshold:
    """The RTL takes what has at least `min_macs` MACs and two activation rows."""

    min_macs: int = 1 << 22

    def __post_init__(self) -> None:
        if whole_number("min_macs", self.min_macs) < 0:
            raise ValueError(f"min_macs cannot be negative, as {self.min_macs} is")

    def decide(self, m: int, n: int, k: int, format: str) -> Route:
        macs = m * n * k
        if macs < self.min_macs:
            return Route(
                "cpu", f"{macs:,} MACs is below the threshold of {self.min_macs:,}", "below the threshold"
            )
        if m < 2:
            return Route("cpu", f"M = {m}: with fewer than two activation rows the bus is the limit", "M < 2")
        return Route(
            "rtl", f"{macs:,} MACs reaches the threshold of {self.min_macs:,}", "reaches the threshold"
        )


def choose_backend(backend: str | Function | None) -> str | Arithmetic:
    """The argument, or else `Q8MM_BACKEND`, or else `auto`: one of `BACKENDS`, or other arithmetic."""
    source = "backend" if backend is not None else "Q8MM_BACKEND"
    chosen = backend if backend is not None else os.environ.get(source) or "auto"
    if callable(chosen):
        return Arithmetic(chosen)
    if not isinstance(chosen, str):
        raise TypeError(f"backend is a name or a function, not {type(chosen).__name__}")
    if (name := chosen.strip().lower()) in BACKENDS:
        return name
    if name != "exact" and ":" not in name:
        raise ValueError(
            f"{source} must be one of {', '.join(BACKENDS)}, exact or FILE.py:FUNCTION, not {chosen!r}"
        )
    return Arithmetic(chosen)


def choose_policy(policy: Policy | None, min_macs: int | None) -> Policy:
    """What the arguments say, or else the environment."""
    if policy is not None:
        if min_macs is not None:
            raise ValueError("give policy or min_macs, not both")
        if not hasattr(policy, "decide"):
            raise TypeError(f"a policy has the method decide, which {type(policy).__name__} lacks")
        return policy
    if min_macs is not None:
        return Threshold(min_macs)
    if path := os.environ.get("Q8MM_CALIBRATION"):
        if os.environ.get("Q8MM_MIN_MACS"):
            raise ValueError("set Q8MM_CALIBRATION or Q8MM_MIN_MACS, not both")
        return saved_policy(path)
    if text := os.environ.get("Q8MM_MIN_MACS"):
        try:
            return Threshold(int(float(text)))
        except (ValueError, OverflowError):
            raise ValueError(f"Q8MM_MIN_MACS must be a number, 0 or more, not {text!r}") from None
    return Threshold()
