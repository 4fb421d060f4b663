"""From ops to what the core counts for them, with each distinct start of the core simulated once.

The cycles of a job with dense weights follow from its shape and format, not from its values. Sparse weights
are approximated by their share of zeros.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from q8mm.bridge.op import Op
from q8mm.debug.samples import checked, random_job
from q8mm.device.cut import Work, cut, runs, side_by_side
from q8mm.device.device import Advance, Device
from q8mm.device.driver import Counters
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config
from q8mm.tools.progress import progress

_SPARSE_EXTRA = 0.16  # Roughly what scales and bitmaps take, of the dense size. It only steers the cut.


@dataclass(frozen=True)
class Start:
    """The jobs that one core takes at once."""

    works: tuple[Work, ...]
    zeros: float | None = None
    """Their share, if the weights are compressed."""

    def cycles(self, config: Config) -> float:
        """At the least."""
        return sum(work.least_cycles(config) for work in self.works)


def starts(config: Config, op: Op, zeros: float | None = None) -> Counter[tuple[int, Start]]:
    """Those that `Device.run_many` makes of an op's jobs, each with its core."""
    density = 1.0 if zeros is None else min(1 - zeros + _SPARSE_EXTRA, 1)
    wholes = [Work(op.w_type, (m, *op.w_shape[2:]), density) for m in op.rows_of_jobs]  # type: ignore[arg-type]
    pieces = [(core, whole.part(*where)) for whole in wholes for core, *where in cut(config, whole)]

    def of_core(core: int) -> Iterator[Start]:
        own = [work for each, work in pieces if each == core]
        for run in runs(config, [[work] for work in own]):
            yield Start(tuple(own[index] for index in run), zeros)

    return Counter((core, start) for core in range(config.cores) for start in of_core(core))


def counted(planned: Counter[tuple[int, Start]], simulated: Callable[[Start], Counters]) -> Counters:
    return side_by_side((core, simulated(start) * count) for (core, start), count in planned.items())


def simulate_all(
    device: Device, wanted: Collection[Start], reference: Reference = GGML
) -> dict[Start, Counters]:
    """On a device of one core: side by side on its workers, the longest first."""
    order = sorted(wanted, key=lambda start: -start.cycles(device.config))
    total = sum(start.cycles(device.config) for start in order)
    jobs = sum(len(start.works) for start in order)
    with progress(f"simulating {jobs} jobs on {device.config.name}", total) as advance:
        threads = ThreadPoolExecutor(device.workers, thread_name_prefix="q8mm-profile")
        try:
            found = threads.map(lambda start: _simulate(device, start, advance, reference), order)
            return dict(zip(order, found, strict=True))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # Closing the device ends those that run.


def _simulate(device: Device, start: Start, advance: Advance, reference: Reference) -> Counters:
    """The one place where a shape becomes a job on the RTL."""
    made = {work: random_job(work.shape, work.format, start.zeros) for work in set(start.works)}
    jobs = [made[work] for work in start.works]
    weight = start.cycles(device.config) / sum(job.macs for job in jobs)
    result = device.run_undivided(jobs, lambda macs: advance(macs * weight))
    for job, output in zip(jobs, result.output, strict=True):
        checked(job, replace(result, output=output), reference)
    return result.counters
