"""What a suite works with, and what it gives back."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from q8mm.debug.samples import Shape, checked, random_job
from q8mm.device.device import Device
from q8mm.device.job import Job
from q8mm.device.result import Result
from q8mm.dispatch.adaptive import Hardware
from q8mm.formats import FORMATS
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import LANE_VALUES, Config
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
    """One matmul through `Device.run`, whose output passed."""

    shape: Shape
    format: str
    macs: int
    cycles: int
    utilization: float
    bus_share: float | None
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
    against: Path | None = None
    reference: Reference = GGML
    _runs: dict[tuple[Shape, str], Measurement] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.max_size is not None and self.max_size < LANE_VALUES:
            raise ValueError(f"the largest size must be at least {LANE_VALUES}, not {self.max_size}")

    @property
    def format(self) -> str:
        """That of a plain job: Q8_0, unless the core lacks it."""
        return self.device.config.formats[0]

    def fit(self, shape: Shape, format: str | None = None) -> Shape:
        """`shape`, with each size cut down to `max_size`, and K to whole blocks, of which one stays."""
        m, n, k = (min(size, self.max_size or size) for size in shape)
        block = FORMATS[format or self.format].block
        return m, n, max(k - k % block, block)

    def shapes(self, shapes: Iterable[Shape]) -> Sequence[Shape]:
        return list(dict.fromkeys(map(self.fit, shapes)))

    def checked(self, job: Job, result: Result) -> Result:
        return checked(job, result, self.reference)

    def run(self, shape: Shape, format: str | None = None) -> Measurement:
        """Suites that ask for the same matmul share one simulation of it."""
        key = self.fit(shape, format), format or self.format
        if key not in self._runs:
            self._runs[key] = self.simulate(*key)
        return self._runs[key]

    def simulate(self, shape: Shape, format: str | None = None, device: Device | None = None) -> Measurement:
        job, device = random_job(shape, format or self.format), device or self.device
        started = time.process_time()
        result = device.run(job.w, job.x, advance=lambda _: None)  # A progress bar would be timed too.
        seconds = time.process_time() - started
        self.checked(job, result)
        return Measurement(
            shape=shape,
            format=job.w.format,
            macs=job.macs,
            cycles=result.cycles,
            utilization=result.utilization,
            bus_share=bus_share(job.w.nbytes, result.cycles, result.config),
            cpu_seconds=seconds,
            wall_seconds=result.wall_seconds,
        )


Suite = Callable[[Benchmark], Iterable[Table]]


def bus_share(weight_bytes: int, cycles: int, config: Config) -> float | None:
    """Of all that the bus could have brought. None if there is no bus."""
    return weight_bytes / (cycles * config.bus_bytes * config.cores) if config.bus_bytes else None
