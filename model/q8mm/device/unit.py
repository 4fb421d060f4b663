"""The driver of a bare unit, which has no registers and no memory: a feeder streams each job through it."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from q8mm.device.driver import Counters, Driver, Entry, Executor, OnProgress
from q8mm.device.job import Job, Output, refusal
from q8mm.errors import RtlError
from q8mm.simulator.config import Config
from q8mm.simulator.simulator import Simulator

# The wait comes up for air this often, in steps of one lane: some tens of milliseconds of simulation.
_LANE_STEPS_PER_WAIT = 1 << 17


class Feeder(Protocol):
    """What feeds a unit: the fast simulator's loop, or a cocotb bench. Faults raise `q8mm.RtlError`."""

    def feed(self, w: NDArray[np.uint8], x: NDArray[np.uint8], y: Output, blocks: int) -> None:
        """Begin a job. Each matrix has contiguous rows, and the caller keeps it until the job is over."""

    def wait(self, cycles: int) -> bool:
        """Run for this many cycles at most, and tell whether every result has been taken."""

    def counts(self) -> Sequence[int]:
        """The job's cycles so far, as the first six fields of `Counters`."""

    def reset(self) -> None: ...


class _HostMemory:
    """The feeder reads the host's arrays where they lie."""

    def keep(self, data: NDArray[Any], *, writable: bool = False, scratch: bool = False) -> None: ...

    def release(self, data: NDArray[Any]) -> None: ...


class UnitDriver(Executor):
    def __init__(self, feeder: Feeder, config: Config) -> None:
        self.feeder, self.config, self.memory = feeder, config, _HostMemory()
        self._fed: tuple[NDArray[Any], ...] = ()

    def execute_many(self, entries: Sequence[Entry], on_progress: OnProgress | None = None) -> Counters:
        config, counters = self.config, Counters()
        interval = _LANE_STEPS_PER_WAIT // (config.rows * config.cols) + 1
        total, done = sum(entry.job.macs for entry in entries), 0
        for index, entry in enumerate(entries):
            try:
                self.start(entry.job, entry.out)
                while not self.feeder.wait(interval):
                    if on_progress:
                        macs = Counters(*self.feeder.counts()).compute_cycles * config.macs_per_cycle
                        on_progress((done + min(macs, entry.job.macs)) / total)
            except BaseException as error:
                if isinstance(error, RtlError):
                    error.job = index
                self.feeder.reset()
                raise
            counters, done = counters + Counters(*self.feeder.counts()), done + entry.job.macs
            self._fed = ()
            if on_progress:
                on_progress(done / total if total else 1.0)
        return counters

    def start(self, job: Job, y: Output) -> None:
        if refused := refusal(self.config, job.w.format, job.shape, job.features):
            raise ValueError(refused.reason)
        w, x = (rows if rows.strides[1] == 1 else rows.copy() for rows in (job.dense_w().data, job.x.data))
        if not job.macs:  # No block would carry in_last_i, so the unit is given no group.
            y[...], x = 0, x[:0]
        self._fed = w, x, y
        self.feeder.feed(w, x, y, job.shape[2] // job.w.spec.block)


AnyDriver = Driver | UnitDriver


def drive(simulator: Simulator, config: Config) -> AnyDriver:
    """The driver for what the simulator holds."""
    unit = simulator.unit
    return UnitDriver(simulator, unit.config(config)) if unit else Driver(simulator, config)
