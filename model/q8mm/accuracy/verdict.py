"""Whether arithmetic does harm.

Any change of bits flips some roundings of the next layer's activations, and that noise grows to a floor. So
a divergence means something only beside that of a control, whose arithmetic is beyond doubt.
"""

import math
from dataclasses import dataclass

from q8mm.accuracy.estimate import Estimate

MARGIN = 2.0
"""Arithmetic is harmless up to this many times the control's KL divergence."""
RESOLUTION = 1e-4
"""Is added to both divergences. llama.cpp stores the baseline in 16 bits, which blurs smaller ones."""

_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Verdict:
    word: str
    """`harmless`, `harmful`, or `unclear` if the interval holds the margin."""
    ratio: float
    """Of the KL divergence to the control's."""
    low: float
    high: float


def judge(divergence: Estimate, control: Estimate) -> Verdict:
    if not math.isfinite(divergence.value):
        return Verdict("harmful", math.inf, math.inf, math.inf)
    ours, floor = (max(each.value, 0) + RESOLUTION for each in (divergence, control))
    spread = math.exp(_STANDARD_ERRORS * math.hypot(divergence.error / ours, control.error / floor))
    ratio = ours / floor
    low, high = ratio / spread, ratio * spread
    return Verdict(
        "harmless" if high < MARGIN else "harmful" if low > MARGIN else "unclear", ratio, low, high
    )
