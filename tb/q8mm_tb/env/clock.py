"""Time, in cycles."""

from typing import Any

from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer

_PERIOD = 10  # Steps of 1 ns.


def start_clock(signal: Any) -> None:
    """The first rising edge comes half a cycle on, when the reset is in place."""
    Clock(signal, _PERIOD, "step", impl="gpi").start(start_high=False)


def now() -> int:
    return int(get_sim_time("step")) // _PERIOD


def cycles(count: int) -> Timer:
    """Unlike `ClockCycles`, it does not wake Python at each edge."""
    return Timer(count * _PERIOD, "step")
