"""Where a wrong output came from: the beat that wrote it, and what the array had made of it."""

import math
import os
from collections.abc import Iterator
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import RisingEdge
from numpy.typing import NDArray

from q8mm.debug.mismatch import first_output
from q8mm.device.driver import Matrix
from q8mm.device.job import Output
from q8mm.formats.blocks import Floats
from q8mm.reference import Comparison
from q8mm.simulator.config import Config
from q8mm_tb.env.clock import time_ns
from q8mm_tb.env.memory import Memory
from q8mm_tb.run import PERIOD_NS


class ArrayProbe:
    """Records the finished sums as they leave the array. That is slow, so the runner has to ask for it."""

    def __init__(self, dut: Any) -> None:
        self.asked = bool(os.environ["Q8MM_TB_PROBE"])
        self.seen: list[tuple[int, NDArray[np.uint32]]] = []
        """When, and a word for each lane: activation rows by weight rows."""
        self.lanes: list[list[Any]] = []
        """Empty if the core's inside is not like ours."""
        if self.asked:
            try:
                valid, sums = dut.u_compute.valid_o, dut.u_compute.sum_o
                self.lanes = [[sums[c][r] for r in range(len(sums[c]))] for c in range(len(sums))]
            except (AttributeError, IndexError, TypeError):
                return
            cocotb.start_soon(self._record(dut.clk_i, valid))

    def times(self, config: Config, row: int, column: int, value: np.float32, slack: float) -> list[int]:
        """When the lane of this output gave this value."""
        # The least tile is a quarter of `tile_m` high, and need not start at the array's first column.
        period = math.gcd(config.cols, config.tile_m // 4)
        lane = slice(row % period, None, period), column % config.rows
        return [time for time, words in self.seen if _same(words[lane].view(np.float32), value, slack).any()]

    async def _record(self, clock: Any, valid: Any) -> None:
        while True:
            await RisingEdge(clock)
            if valid.value == 1:
                words = [[int(lane.value) & 0xFFFF_FFFF for lane in lanes] for lanes in self.lanes]
                self.seen.append((time_ns(), np.array(words, np.uint32)))
            else:
                await RisingEdge(valid)


def origin(wrong: Comparison, y: Matrix, memory: Memory, probe: ArrayProbe, config: Config) -> Iterator[str]:
    """Of the first wrong output."""
    row, place = wrong.mismatches[0].tolist()
    address = y.address + row * y.stride + place * wrong.actual.itemsize
    written = memory.written_at(address)
    if written is None:
        yield f"written: nothing was written to {address:#x}"
        return
    yield f"written: to {address:#x} at {written} ns"
    if wrong.job.stream:
        yield "array: a stream does not pass it, so look in the fused stages or the store"
    elif probe.asked and list(map(len, probe.lanes)) != [config.rows] * config.cols:
        yield "array: not known, since this core has no u_compute with a valid_o and a sum_o[Cols][Rows]"
    elif probe.asked:
        yield f"array: {_verdict(wrong, probe, config, written)}"


def _verdict(wrong: Comparison, probe: ArrayProbe, config: Config, written: int) -> str:
    """A sum is known by its lane and its value, which holds for any order of tiles."""
    job, (row, column) = wrong.job, first_output(wrong)
    sums, tolerance = wrong.reference.arithmetic(job.dense_w(), job.x, job.sums), wrong.reference.tolerance
    slack = tolerance * wrong.magnitudes[row] if tolerance else np.zeros(sums.shape[1])

    def gave(values: Output, at: int, slack: float = 0) -> list[int]:
        return [time for time in probe.times(config, row, at, values[row, at], slack) if time < written]

    def where(times: list[int], at: int) -> str:
        lane = f"sum_o[{row % config.cols}][{at % config.rows}]"
        return lane + (f", {(written - times[-1]) // PERIOD_NS} cycles before the write" if times else "")

    as_written = [] if job.has_stages else gave(wrong.actual, column)
    block = job.output_format.block if job.output_format else 1  # All its sums go into a block's scale.
    for at in range(first := column - column % block, first + block):
        if not gave(sums, at, slack[at]):
            return f"the sum was already wrong in {where(as_written, at)}, so look in compute or before it"
    # The lane gave the right value, but a zero or a NaN may have been another output's, or an idle lane's.
    value = sums[row, column]
    alone = 0 < abs(value) < np.inf and _same(sums, value, slack[column]).sum() == 1
    if not alone and (job.has_stages or as_written):
        return "not known, since other sums have the same value"
    after = "the fused stages or the store" if job.has_stages else "the store"
    return (
        f"the sum was still right in {where(gave(sums, column, slack[column]), column)}, so look in {after}"
    )


@np.errstate(all="ignore")
def _same(floats: Floats, value: np.float32, slack: float) -> NDArray[np.bool_]:
    if np.isnan(value):
        return np.isnan(floats)
    same: NDArray[np.bool_] = floats.view(np.uint32) == value.view(np.uint32)
    return same | (np.abs(floats - value) <= slack) if slack else same
