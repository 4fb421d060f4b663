"""From matmuls to simulated jobs, each distinct one once.

The cycles of a job with dense weights follow from its shape and format, not from its values. So a `Part`
names no tensor, and equal parts share one simulation. Sparse weights are approximated by their share of
zeros.
"""

from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import prod

from q8mm.debug.samples import Shape, checked, random_job
from q8mm.device.cut import Work, cut
from q8mm.device.device import Advance, Device
from q8mm.device.driver import Counters
from q8mm.profile.workload import Matmul
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config
from q8mm.tools.progress import progress


@dataclass(frozen=True)
class Part:
    """All that a job's cycles depend on, apart from the core."""

    format: str
    shape: Shape
    zeros: float | None = None
    """Their share, if the weights are compressed."""

    @property
    def macs(self) -> int:
        return prod(self.shape)


def parts_of(matmul: Matmul) -> Counter[Part]:
    """The jobs that `Device.run` would start, and how often each."""
    k = matmul.shape[2]
    parts: Counter[Part] = Counter()
    for _, rows, columns in cut(Config(), Work(matmul.format, matmul.shape)):
        shape = rows.stop - rows.start, columns.stop - columns.start, k
        parts[Part(matmul.format, shape, matmul.zeros)] += matmul.count
    return parts


def simulate(
    device: Device, part: Part, advance: Advance | None = None, reference: Reference = GGML
) -> Counters:
    """The one place where a shape becomes a job on the RTL."""
    job = random_job(part.shape, part.format, part.zeros)
    return checked(job, device.run(job.w, job.x, advance=advance), reference).counters


def simulate_all(
    device: Device, parts: Collection[Part], reference: Reference = GGML
) -> dict[Part, Counters]:
    """Side by side on the device's workers, the longest first."""
    order = sorted(parts, key=lambda part: -_effort(device, part))
    total = sum(_effort(device, part) for part in order)
    with progress(f"simulating {len(order)} jobs on {device.config.name}", total) as advance:

        def run(part: Part) -> Counters:
            weight = _effort(device, part) / part.macs
            return simulate(device, part, lambda macs: advance(macs * weight), reference)

        threads = ThreadPoolExecutor(device.workers, thread_name_prefix="q8mm-profile")
        try:
            return dict(zip(order, threads.map(run, order), strict=True))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # Closing the device ends those that run.


def _effort(device: Device, part: Part) -> int:
    """A job with few activation rows takes as long as one that fills the array."""
    m, n, k = part.shape
    return max(m, device.config.cols) * n * k
