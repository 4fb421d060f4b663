"""The waves of a window of a job's cycles, from the fast simulator."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from q8mm.debug.watch import Ending, Enough, WatchedSimulator
from q8mm.device.driver import OnProgress
from q8mm.device.job import Job
from q8mm.simulator.build import build_library
from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources
from q8mm.tools.outputs import OutputKind, marked

TICKS_PER_CYCLE = 2

# An FST's header has a field that names its writer. Ours tells these waves from those of other simulations.
_WRITER, _WRITER_OFFSET = b"Verilator, for q8mm trace\0", 74
WAVES = OutputKind("waves from `q8mm trace`", marked(b"\0", _WRITER), (".fst",))


@dataclass(frozen=True)
class Trace:
    cycles: range
    """The job's cycles that the file holds, counted from its start."""
    start_time: int
    """The time of the job's cycle 0 in the file."""
    ending: Ending


class _Tracer(WatchedSimulator):
    def __init__(self, library: Path, config: Config, path: Path, window: range) -> None:
        super().__init__(library, config)
        self._path, self._window = path, window
        self.tracing = False

    def watch(self) -> int:
        if self.elapsed >= self._window.stop:
            raise Enough
        if self.elapsed < self._window.start:
            return self._window.start - self.elapsed
        self.begin()
        return self._window.stop - self.elapsed

    def begin(self) -> None:
        if not self.tracing:
            self.trace(self._path)
            self.tracing = True

    def last_look(self) -> None:
        self.trace(None)


def trace(
    job: Job,
    config: Config,
    sources: Sources,
    path: Path,
    *,
    start: int = 0,
    cycles: int = 10_000,
    on_progress: OnProgress | None = None,
) -> Trace:
    """Write an FST, which is whole even if the core fails. The job runs no further than the window.

    A negative `start` counts back from where the job ends or fails, which costs a run to find.
    """
    if cycles < 1:
        raise ValueError(f"a window needs at least one cycle, not {cycles}")
    library = build_library(config, sources, trace=True)
    if start < 0:
        with closing(WatchedSimulator(library, config)) as scout:
            start = max(scout.run(job, on_progress).cycle + start, 0)
    with WAVES.writing(path) as draft:
        with closing(_Tracer(library, config, draft, range(start, start + cycles))) as tracer:
            if start == 0:
                tracer.begin()  # With the register writes.
            ending = tracer.run(job, on_progress)
        if not tracer.tracing:
            how = f"fails ({ending.fault})" if ending.fault else "ends"
            raise ValueError(f"the job {how} at cycle {ending.cycle}, before the window starts at {start}")
        with draft.open("r+b") as waves:
            waves.seek(_WRITER_OFFSET)
            waves.write(_WRITER)
    return Trace(range(start, ending.cycle), tracer.origin * TICKS_PER_CYCLE, ending)
