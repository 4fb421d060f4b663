"""A bare unit under cocotb as a `Feeder`: it stalls both sides, and checks the handshake in every cycle."""

import random
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge
from numpy.typing import NDArray

from q8mm.device.driver import Counters
from q8mm.device.job import Output
from q8mm.errors import RtlError
from q8mm.simulator.simulator import UNIT_PATIENCE
from q8mm.simulator.unit import Unit
from q8mm_tb.env.clock import Caller, now, start_in_reset, time_ns
from q8mm_tb.env.signals import babble

_RESET_CYCLES = 4
_SPELLS = (1, 1, 1, 1, 2, 3, 5, 12, 30)  # A long stall fills a pipeline, or drains it.
_COUNTS = [field.name for field in fields(Counters)][1:6]


@dataclass(frozen=True)
class Stalls:
    """How the two sides of a unit behave."""

    blocks: float = 0.0
    """The share of the time for which no new block is offered."""
    results: float = 0.0
    """The share of the time for which `out_ready_i` is low."""
    ready_waits: bool = False
    """Whether `out_ready_i` rises only after `out_valid_o` has, as a receiver may."""

    def __post_init__(self) -> None:
        if not (0 <= self.blocks < 1 and 0 <= self.results < 1):
            raise ValueError(f"a share of stalls must be at least 0 and below 1: {self}")

    def settings(self) -> dict[str, str | float]:
        """For a saved job."""
        return {name: float(value) for name, value in asdict(self).items()}

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Stalls":
        return cls(settings.get("blocks", 0), settings.get("results", 0), bool(settings.get("ready_waits")))


class StreamPort(Caller):
    def __init__(self, dut: Any, unit: Unit) -> None:
        super().__init__()
        self.dut, self.unit = dut, unit
        self._offers: Iterator[tuple[int, int, bool]] = iter(())
        self._offer: tuple[int, int, bool] | None = None
        self._y: Output = np.empty((0, 0), np.float32)
        self.taken: NDArray[np.int64] = np.empty((0, 0), np.int64)
        """The time in ns at which each output of the last job was taken."""
        self._places: deque[tuple[slice, slice]] = deque()  # Of each result that has not been taken.
        self._due = 0  # Groups whose last block is taken, and whose result is not.
        self._left = 0  # Blocks that have not been taken.
        self._held: int | None = None
        self._counts = dict.fromkeys(_COUNTS, 0)
        self._last_transfer = 0
        self.set_stalls(Stalls(), 0)
        start_in_reset(dut)

    def set_stalls(self, stalls: Stalls, seed: int) -> None:
        self.stalls, self._random = stalls, random.Random(seed)
        self._no_block, self._not_ready = self._pauses(stalls.blocks), self._pauses(stalls.results)

    def feed(self, w: NDArray[np.uint8], x: NDArray[np.uint8], y: Output, blocks: int) -> None:
        rows, cols, turns = self.unit.rows, self.unit.cols, self.unit.turns
        groups = [(m, n) for m in range(0, len(x), cols) for n in range(0, len(w), rows)]
        groups += [(len(x), len(w))] * (-len(groups) % turns)

        def port(matrix: NDArray[np.uint8], first: int, count: int, block: int) -> int:
            size = matrix.shape[1] // blocks
            return int.from_bytes(matrix[first : first + count, block * size :][:, :size].tobytes(), "little")

        self._offers = (
            (port(w, n, rows, block), port(x, m, cols, block), block == blocks - 1)
            for first in range(0, len(groups), turns)
            for block in range(blocks)
            for m, n in groups[first : first + turns]
        )
        self._y, self.taken = y, np.zeros(y.shape, np.int64)
        self._places = deque((slice(m, m + cols), slice(n, n + rows)) for m, n in groups)
        self._left, self._counts = len(groups) * blocks, dict.fromkeys(_COUNTS, 0)
        self._last_transfer = now()

    def wait(self, cycles: int) -> bool:
        return self.call(self._run(cycles))

    def idle(self, cycles: int) -> None:
        """Between jobs: let cycles pass, in which the unit must offer no result."""
        self.call(self._idle(cycles))

    def counts(self) -> list[int]:
        return [sum(self._counts.values()), *self._counts.values()]

    def reset(self) -> None:
        self._offer, self._held, self._due, self._left = None, None, 0, 0
        self._places.clear()
        self.call(self._reset())

    async def _reset(self) -> None:
        self.dut.in_valid_i.value = self.dut.out_ready_i.value = 0
        await FallingEdge(self.dut.clk_i)
        self.dut.rst_ni.value = 0
        await ClockCycles(self.dut.clk_i, _RESET_CYCLES, FallingEdge)
        self.dut.rst_ni.value = 1

    async def _run(self, cycles: int) -> bool:
        for _ in range(cycles):
            if not (self._left or self._places):
                break
            self._counts[await self._cycle()] += 1
            if now() - self._last_transfer > UNIT_PATIENCE:
                stuck = "in_ready_o" if self._offer else "out_valid_o"
                raise RtlError(
                    f"hang: no transfer for {UNIT_PATIENCE} cycles; "
                    f"{stuck} stays low, and {self._due} results are due"
                )
        return not (self._left or self._places)

    async def _idle(self, cycles: int) -> None:
        for _ in range(cycles):
            await self._cycle()

    async def _cycle(self) -> str:
        """Drive the inputs, take the transfers of the next edge, and name the counter that it adds to."""
        dut = self.dut
        if self._offer is None:
            if self._left and not next(self._no_block):
                self._offer = next(self._offers)
            if self._offer:
                dut.in_w_i.value, dut.in_x_i.value, dut.in_last_i.value = self._offer
            else:
                for signal in (dut.in_w_i, dut.in_x_i, dut.in_last_i):
                    babble(signal, self._random)
            dut.in_valid_i.value = self._offer is not None
        ready = not next(self._not_ready) and (self._held is not None or not self.stalls.ready_waits)
        dut.out_ready_i.value = ready
        await RisingEdge(dut.clk_i)
        left, last = self._left, self._offer is not None and self._offer[2]
        self._collect(ready, self._due + last)
        if self._offer and dut.in_ready_o.value:
            self._offer, self._last_transfer = None, now()
            self._left, self._due = left - 1, self._due + last
            return "compute_cycles"
        if self._held is not None:
            return "store_stalls"
        return "sum_stalls" if self._offer else "load_stalls" if left else "idle_cycles"

    def _collect(self, ready: bool, due: int) -> None:
        if not self.dut.out_valid_o.value:
            if self._held is not None:
                raise _broken("out_valid_o fell before out_ready_i")
            return
        result = int(self.dut.out_y_o.value)
        if due < 1:
            raise _broken("out_valid_o is high, but no result is due")
        if self._held not in (None, result):
            raise _broken("out_y_o changed before out_ready_i")
        self._held = None if ready else result
        if ready:
            where, shape = self._places.popleft(), (self.unit.cols, self.unit.rows)
            place, self.taken[where] = self._y[where], time_ns()
            words = np.frombuffer(result.to_bytes(len(self.dut.out_y_o) // 8, "little"), np.float32)
            place[...] = words.reshape(shape)[: place.shape[0], : place.shape[1]]
            self._due, self._last_transfer = self._due - 1, now()

    def _pauses(self, share: float) -> Iterator[bool]:
        while True:
            yield from [self._random.random() < share] * self._random.choice(_SPELLS)


def _broken(rule: str) -> RtlError:
    return RtlError(f"at {time_ns()} ns: handshake: {rule}")
