"""What an input holds while it means nothing."""

from random import Random
from typing import Any

import cocotb


def noise(signal: Any, random: Random) -> int | str:
    """X, or random bits in Verilator, which has no X. Both take the same numbers from `random`."""
    bits = random.getrandbits(len(signal))
    return bits if cocotb.SIM_NAME == "Verilator" else "X" * len(signal)
