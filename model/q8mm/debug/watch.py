"""The fast simulator, paused at chosen cycles while the ordinary driver runs a job on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from q8mm.device.driver import Counters, OnProgress
from q8mm.device.job import Job, refusal
from q8mm.device.unit import drive
from q8mm.errors import RtlError
from q8mm.simulator.config import Config
from q8mm.simulator.simulator import Simulator, longest_silence

_NEVER = 1 << 62


class Enough(Exception):
    """Raised by `watch` to leave the rest of the job unrun."""


@dataclass(frozen=True)
class Ending:
    """How a watched job ended. With neither an output nor a fault, the watcher had seen enough."""

    cycle: int
    config: Config
    """As the core's registers tell it."""
    output: NDArray[np.float32] | None = None
    counters: Counters | None = None
    fault: RtlError | None = None


class WatchedSimulator(Simulator):
    """For one job. A subclass does its work in `watch` and `last_look`."""

    def __init__(self, library: Path, config: Config) -> None:
        self.origin = 0
        self._waiting = False
        self._end = 0
        super().__init__(library, config)
        self._config = self.unit.config(config) if self.unit else config

    @property
    def elapsed(self) -> int:
        """Cycles since the job's start."""
        return self.cycle - self.origin

    def watch(self) -> int:
        """Returns the most cycles that may pass before the next call."""
        return _NEVER

    def last_look(self) -> None:
        """The job is over, well or not, and the core has not yet been reset."""

    def run(self, job: Job, on_progress: OnProgress | None = None) -> Ending:
        driver = drive(self, self._config)
        if refused := refusal(driver.config, job.w.format, job.shape, job.features):
            raise ValueError(refused.reason)
        try:
            output, counters = driver.execute(job, on_progress)
        except Enough:
            return Ending(self._end, driver.config)
        except RtlError as fault:
            return Ending(self._end, driver.config, fault=fault)
        return Ending(self._end, driver.config, output, counters)

    def wait(self, cycles: int) -> bool:
        if not self._waiting:
            self._waiting, self.origin = True, self.cycle
        end = self.cycle + cycles
        while self.cycle < end:
            pause = self.watch()
            # A hang is looked for only where the driver would, so that it ends any run at the same cycle.
            self._patience = longest_silence(self._config) if self.cycle + pause >= end else _NEVER
            if super().wait(max(min(pause, end - self.cycle), 1)):
                self._stop_waiting()
                return True
        return False

    def reset(self) -> None:
        self._stop_waiting()  # The driver resets the core after any fault.
        super().reset()

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._waiting, self._end = False, self.elapsed
            self.last_look()
