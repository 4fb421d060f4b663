"""Where a job's cycles go, from the counter registers, read while it runs. Reading them delays nothing."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from q8mm.debug.watch import Ending, WatchedSimulator
from q8mm.device.driver import REGISTERS, Counters, OnProgress
from q8mm.device.job import Job
from q8mm.errors import RtlError
from q8mm.simulator.build import build_library
from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources

_BINS = 400
_WORD = 1 << 32


@dataclass(frozen=True)
class Timeline:
    edges: NDArray[np.float64]
    """The cycles that bound the bins."""
    counts: Mapping[str, NDArray[np.float64]]
    """By how much each counter grew in each bin, but for `cycles`."""
    ending: Ending

    @property
    def totals(self) -> dict[str, int]:
        return {name: round(counts.sum()) for name, counts in self.counts.items()}


class _Sampler(WatchedSimulator):
    """A register read takes cycles, so each counter has its own times."""

    def __init__(self, library: Path, config: Config) -> None:
        super().__init__(library, config)
        self.samples = {field.name: [(0, 0)] for field in fields(Counters) if field.name != "cycles"}

    def watch(self) -> int:
        for name, samples in self.samples.items():
            low, before = self._counter(name), samples[-1][1]
            samples.append((self.elapsed, before + (low - before) % _WORD))
        return self.elapsed // _BINS  # The length is not known yet, but no bin will be shorter than this.

    def _counter(self, name: str) -> int:
        if self.unit:
            return int(getattr(Counters(*self.counts()), name))
        return self.read_register(REGISTERS[f"{name}_lo"].offset)

    def last_look(self) -> None:
        with suppress(RtlError):  # After a failed assertion the registers may not answer.
            self.watch()


def record(job: Job, config: Config, sources: Sources, on_progress: OnProgress | None = None) -> Timeline:
    """Run the job to its end or its fault."""
    with closing(_Sampler(build_library(config, sources), config)) as sampler:
        ending = sampler.run(job, on_progress)
    end = max(ending.counters.cycles if ending.counters else ending.cycle, 1)
    edges = np.linspace(0, end, min(_BINS, end) + 1).round()
    counts = {}
    for name, samples in sampler.samples.items():
        times, values = zip(*(s for s in samples if s[0] < end), (end, samples[-1][1]), strict=True)
        counts[name] = np.diff(np.interp(edges, times, values))
    return Timeline(edges, counts, ending)
