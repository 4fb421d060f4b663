"""What a suite works with, and what it gives back."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from q8mm.debug.samples import Shape, checked, random_job
from q8mm.device.device import Device
from q8mm.dispatch.adaptive import Hardware
from q8mm.formats import BLOCK
from q8mm.simulator.sources import RtlPath

Row = dict[str, str | int | float | None]
"""Its keys are those of `columns.COLUMNS`. None stands for what could not be measured."""


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    note: str = ""
    plot: tuple[str, ...] = ()
    """The columns to draw, all of one unit."""


@dataclass(frozen=True)
class Measurement:
    """One matmul through `Device.run`, whose output had the golden model's bits."""

    shape: Shape
    format: str
    macs: int
    cycles: int
    utilization: float
    bus_share: float
    """The weights' bytes, of all that the bus could have brought."""
    cpu_seconds: float
    wall_seconds: float


@dataclass(frozen=True)
class Benchmark:
    device: Device
    """With one worker."""
    hardware: Hardware
    rtl: RtlPath = None
    max_size: int | None = None
    model: Path | None = None
    _runs: dict[tuple[Shape, str], Measurement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.max_size is not None and self.max_size < BLOCK:
            raise ValueError(f"the largest size must be at least {BLOCK}, not {self.max_size}")

    def fit(self, shape: Shape) -> Shape:
        """`shape`, with each size cut down to `max_size`."""
        m, n, k = (min(size, self.max_size or size) for size in shape)
        return m, n, k - k % BLOCK

    def shapes(self, shapes: Iterable[Shape]) -> Sequence[Shape]:
        return list(dict.fromkeys(map(self.fit, shapes)))

    def run(self, shape: Shape, format: str = "q8_0") -> Measurement:
        """Suites that ask for the same matmul share one simulation of it."""
        if (shape, format) not in self._runs:
            self._runs[shape, format] = simulate(self.device, shape, format)
        return self._runs[shape, format]


Suite = Callable[[Benchmark], Iterable[Table]]


def simulate(device: Device, shape: Shape, format: str = "q8_0") -> Measurement:
    job = random_job(shape, format)
    started = time.process_time()
    result = device.run(job.w, job.x, advance=lambda _: None)  # A progress bar would be timed too.
    seconds = time.process_time() - started
    checked(job, result)
    bus_share = job.w.nbytes / (result.cycles * device.config.bus_bytes)
    return Measurement(
        shape, format, job.macs, result.cycles, result.utilization, bus_share, seconds, result.wall_seconds
    )
