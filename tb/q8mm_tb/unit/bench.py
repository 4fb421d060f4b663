"""`UnitBench`, which a test of a bare unit is given, and `unit_test`, which makes one."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import cocotb
import numpy as np
from cocotb.task import bridge

from q8mm.device.driver import Counters
from q8mm.device.job import Job, Output
from q8mm.device.unit import UnitDriver
from q8mm.reference import Comparison
from q8mm.simulator.config import get_config
from q8mm.simulator.top import UNIT_TOP
from q8mm.simulator.unit import Unit
from q8mm_tb.env import scoreboard
from q8mm_tb.env.bench import seeded_generator
from q8mm_tb.env.stimulus import make_job
from q8mm_tb.unit.port import Stalls, StreamPort

_IDLE_AFTER_A_JOB = 3


class UnitBench:
    """A unit, just reset, with its driver. `rng` depends on the run's seed and the test's name alone."""

    def __init__(self, port: StreamPort, rng: np.random.Generator) -> None:
        self.port, self.unit, self.rng = port, port.unit, rng
        self.driver = UnitDriver(port, port.unit.config())
        self.config = self.driver.config
        self.stalls = Stalls()
        """For the jobs to come."""
        port.reset()

    def job(self, m: int, n: int, k: int, scales: str = "ordinary") -> Job:
        return make_job(self.rng, m, n, k, self.unit.format.name, scales)

    def execute(self, job: Job) -> tuple[Output, Counters]:
        """Run a job and check the handshake, but not the values."""
        # Each job's stalls start afresh, so that its replay meets the same ones.
        self.port.set_stalls(self.stalls, int(os.environ["COCOTB_RANDOM_SEED"]) + job.macs)
        result = self.driver.execute(job)
        self.port.idle(_IDLE_AFTER_A_JOB)
        return result

    def check(self, job: Job) -> Counters:
        """Run a job and compare its output with the reference. A job that fails is saved."""
        with scoreboard.saved_on_failure(job, self.config, self.stalls.settings(), dict):
            y, counters = self.execute(job)
            self.check_output(job, y)
        return counters

    def check_output(self, job: Job, y: Output) -> None:
        """Compare the output of the last job."""

        def origin(wrong: Comparison) -> list[str]:
            row, column = wrong.mismatches[0].tolist()
            word = row % self.unit.cols * self.unit.rows + column % self.unit.rows
            return [f"taken: from word {word} of out_y_o at {self.port.taken[row, column]} ns"]

        scoreboard.check_output(job, y, self.config, origin)


def unit_test(**parameters: Sequence[Any]) -> Callable[[Callable[..., None]], Any]:
    """Makes a cocotb test of `body(bench, **values)`, a plain function, for each combination of values."""

    def decorate(body: Callable[..., None]) -> Any:
        @functools.wraps(body)
        async def test(dut: Any, **values: Any) -> None:
            if dut._name != UNIT_TOP:
                raise ValueError(f"{body.__name__} tests a bare unit: name the file list of one with --rtl")
            port = StreamPort(dut, Unit.of(get_config(), int(os.environ["Q8MM_TB_TURNS"])))
            rng = seeded_generator(f"{body.__name__}{values}")
            await bridge(lambda: body(UnitBench(port, rng), **values))()

        return cocotb.test(cocotb.parametrize(**parameters)(test) if parameters else test)

    return decorate
