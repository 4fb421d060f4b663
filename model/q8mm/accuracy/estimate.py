"""A measured value with its uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    """One standard error."""

    @classmethod
    def mean_of(cls, samples: Sequence[float]) -> Self:
        with np.errstate(all="ignore"):
            spread = np.std(samples, ddof=1) if len(samples) > 1 else math.nan
            return cls(float(np.mean(samples)), float(spread) / math.sqrt(len(samples)))

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.error * factor)

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.error:{spec.lstrip('+')}}"
