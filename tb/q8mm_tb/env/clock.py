"""Time, in cycles."""

from typing import Any

from cocotb.clock import Clock
from cocotb.handle import Immediate
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer

_PERIOD = 10  # Steps of 1 ns.


def start_in_reset(dut: Any) -> None:
    """A plain write would come after Verilator's first evaluation, which may see an edge in random inputs."""
    dut.rst_ni.value = Immediate(0)
    dut.clk_i.value = Immediate(0)
    Clock(dut.clk_i, _PERIOD, "step", impl="gpi").start(start_high=False)


def now() -> int:
    return int(get_sim_time("step")) // _PERIOD


def cycles(count: int) -> Timer:
    """Unlike `ClockCycles`, it does not wake Python at each edge."""
    return Timer(count * _PERIOD, "step")
