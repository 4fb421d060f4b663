"""Time, in cycles."""

from asyncio import CancelledError
from collections.abc import Coroutine
from typing import Any, TypeVar

import cocotb
from cocotb.clock import Clock
from cocotb.handle import Immediate
from cocotb.simtime import get_sim_time
from cocotb.task import resume
from cocotb.triggers import RisingEdge, Timer

from q8mm_tb.run import PERIOD_NS

T = TypeVar("T")


class Caller:
    """Lets synchronous code, in a thread of `cocotb.task.bridge`, move the simulation on."""

    def __init__(self) -> None:
        self._cancelled = False

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Let the simulation run until the coroutine ends."""
        if self._cancelled:  # The simulation is over, and would never wake this thread.
            coroutine.close()
            raise CancelledError
        try:
            return resume(lambda: coroutine)()
        except CancelledError:
            self._cancelled = True
            raise


def start_in_reset(dut: Any) -> None:
    """The reset falls before the first clock edge, as an asynchronous one behind a clock gate needs."""

    async def fall() -> None:
        await Timer(1, "step")
        dut.rst_ni.value = 0

    # A plain write would come after Verilator's first evaluation, which may see an edge in random inputs.
    dut.rst_ni.value = Immediate(1)
    cocotb.start_soon(fall())
    dut.clk_i.value = Immediate(0)
    Clock(dut.clk_i, PERIOD_NS, "step", impl="gpi").start(start_high=False)


def time_ns() -> int:
    return int(get_sim_time("step"))


def now() -> int:
    return time_ns() // PERIOD_NS


async def edges(clock: Any, count: int) -> None:
    """From one rising edge to a later one, with two wake-ups at most."""
    if count > 1:
        await Timer(count * PERIOD_NS - PERIOD_NS // 2, "step")
    await RisingEdge(clock)


def cycles(count: int) -> Timer:
    """Unlike `ClockCycles`, it does not wake Python at each edge."""
    return Timer(count * PERIOD_NS, "step")
