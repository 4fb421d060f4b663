"""Random jobs on several threads, under stalls, bus errors, aborts and resets, with every bit compared."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import psutil
from numpy.random import Generator

from q8mm.debug.mismatch import explain
from q8mm.device.driver import Counters, JobError
from q8mm.device.job import Job
from q8mm.device.unit import Core, UnitDriver, drive
from q8mm.errors import RtlError
from q8mm.formats import FORMATS, Format, QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.sparse import compress
from q8mm.golden.table import LINES
from q8mm.simulator.config import LANE_VALUES, Config
from q8mm.simulator.simulator import Simulator

MOST_GROWTH = 16 << 20
"""Bytes by which the process may grow once it is warm."""

_ROUND_JOBS = 25  # On one core, which keeps whatever each job leaves in it.
_DISTURBANCES = ("read_error", "write_error", "aborted", "reset")
_DISTURBED_SHARE = 0.25
_FEATURE_SHARE = 0.2
_USUAL_CYCLES, _MOST_CYCLES = 400, 20_000

Save = Callable[[Job, Config, str], str]
"""Keeps a job that failed for a reason, and tells how to replay it."""


@dataclass
class Tally:
    jobs: int = 0
    cycles: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    """Jobs by format, feature and disturbance."""
    failures: list[str] = field(default_factory=list)
    resident: list[int] = field(default_factory=list)
    """The process's bytes in memory after each round."""

    @property
    def growth(self) -> int:
        """From the second quarter of the run to the last. Medians, since a large job comes and goes."""
        quarter = len(self.resident) // 4
        if not quarter:
            return 0
        return int(np.median(self.resident[-quarter:]) - np.median(self.resident[quarter : 2 * quarter]))


def soak(
    library: Path,
    config: Config,
    *,
    jobs: int,
    threads: int,
    seed: int,
    save: Save,
    advance: Callable[[float], None] = lambda _: None,
) -> Tally:
    """The jobs depend on `seed` and not on `threads`. The first failure ends the run."""
    total, lock, stop = Tally(), threading.Lock(), threading.Event()
    firsts = iter(range(0, jobs, _ROUND_JOBS))

    def work() -> None:
        while not stop.is_set() and (first := next(firsts, None)) is not None:
            tally = _round(library, config, seed, range(first, min(first + _ROUND_JOBS, jobs)), save, stop)
            with lock:
                total.jobs += tally.jobs
                total.cycles += tally.cycles
                total.counts += tally.counts
                total.failures += tally.failures
                total.resident.append(psutil.Process().memory_info().rss)
            advance(tally.jobs)

    with ThreadPoolExecutor(threads, thread_name_prefix="q8mm-soak") as pool:
        try:
            for done in [pool.submit(work) for _ in range(threads)]:
                done.result()
        finally:
            stop.set()
    return total


def _round(
    library: Path, config: Config, seed: int, numbers: range, save: Save, stop: threading.Event
) -> Tally:
    rng, tally = np.random.default_rng((seed, numbers.start)), Tally()
    config = replace(
        config,
        read_latency=rng.choice((1, 5, config.read_latency)),
        write_latency=rng.choice((1, 5, config.write_latency)),
        outstanding=rng.choice((2, config.outstanding, config.outstanding)),
        bandwidth=float(rng.choice((0.6, config.bandwidth, config.bandwidth))),
    )
    stall = float(rng.choice((0, 0.1, 0.5)))
    with closing(Simulator(library, config, stall=stall, seed=int(rng.integers(1 << 32)))) as simulator:
        driver = drive(simulator, config)
        for number in numbers:
            if stop.is_set():
                break
            job = _random_job(rng, driver.config)
            tally.jobs += 1
            tally.counts.update([job.w.format, *job.features, *["stalled"] * bool(stall)])
            try:
                output, counters = driver.execute(job)
                tally.cycles += counters.cycles
                if report := explain(job, output, driver.config):
                    raise RtlError(str(report))
                # Again, now that its length is known. The next job shows whether the core has recovered.
                if job.macs and number != numbers[-1] and rng.random() < _DISTURBED_SHARE:
                    kind = "reset" if simulator.unit else str(rng.choice(_DISTURBANCES))
                    tally.counts[_disturb(rng, simulator, driver, job, counters, kind)] += 1
            except RtlError as error:
                stop.set()
                reason = f"job {number} of seed {seed}, on {driver.config.name} with stall {stall}: {error}"
                tally.failures.append(f"{reason}\n{save(job, driver.config, reason)}")
    return tally


def _disturb(rng: Generator, simulator: Simulator, driver: Core, job: Job, clean: Counters, kind: str) -> str:
    """Spoil a job somewhere along its way, and return how it ended. Only `reset` resets the core."""
    if isinstance(driver, UnitDriver):
        driver.start(job, job.new_output())
        simulator.wait(int(rng.integers(clean.cycles)))
        simulator.reset()
        return kind
    with driver.placed(job) as (descriptor, output):
        if kind.endswith("error"):
            beats = clean.write_beats if kind == "write_error" else clean.read_beats
            simulator.inject_error(write=kind == "write_error", after=int(rng.integers(beats)))
        driver.start(descriptor)
        if not kind.endswith("error"):
            simulator.wait(int(rng.integers(clean.cycles)))
            if kind == "reset":
                simulator.reset()
                return kind
            driver.abort()
        driver.wait(descriptor)
        try:
            driver.finish()
        except JobError as error:
            if error.name != kind:
                raise RtlError(f"in place of {kind}, {error}") from error
            return kind
    if kind != "aborted":
        raise RtlError(f"an injected {kind} was not reported")
    if report := explain(job, output, driver.config):
        raise RtlError(f"after an abort the core reports no error, but {report}")
    return "aborted too late"


def _random_job(rng: Generator, config: Config) -> Job:
    spec = FORMATS[rng.choice(config.formats)]
    used = {name for name in config.features if rng.random() < _FEATURE_SHARE}
    m, n, k = _random_shape(rng, config, spec.block)
    if "quantize" in used:
        n += -n % FORMATS["q8_0"].block
    sparse = "sparse" in used
    w = _random_blocks(rng, FORMATS["q8_0"] if sparse else spec, n, k, rng.random() if sparse else 0)
    return Job(
        compress(w) if sparse else w,
        _random_blocks(rng, w.spec.activation, m, k, 0),
        sums=_random_floats(rng, m, n) if "sums" in used else None,
        addend=_random_floats(rng, rng.choice((1, m)), n) if "add" in used else None,
        relu="relu" in used,
        table=_random_floats(rng, LINES, 2) if "lookup" in used else None,
        quantize="quantize" in used,
    )


def _random_shape(rng: Generator, config: Config, block: int) -> tuple[int, int, int]:
    """Mostly small, with sizes around the array's, the tile's and the chunk's, and now and then 0."""

    def size(edges: Sequence[int]) -> int:
        edge = edges[int(rng.integers(len(edges)))]
        near = edge + rng.integers(-1, 2) if rng.random() < 0.5 else rng.integers(1, 2 * edge + 2)
        return 0 if rng.random() < 0.002 else max(int(near), 1)

    budget = min(_USUAL_CYCLES / (1 - rng.random()) ** 0.6, _MOST_CYCLES)
    while True:
        m, n = size((2, config.cols, config.tile_m)), size((2, config.rows, config.tile_n, 2 * config.tile_n))
        k = size((2, config.chunk_blocks)) * LANE_VALUES
        k += -k % block
        steps = max(m, config.cols) * max(n, config.rows) * k // config.macs_per_cycle
        beats = 0 if config.is_unit else ((m + n) * k + 4 * m * n) // config.bus_bytes
        if steps + beats <= budget:
            return m, n, k


def _random_blocks(rng: Generator, spec: Format, rows: int, k: int, zeros: float) -> QTensor:
    """Random bytes. One tensor in ten keeps them as its scales, with subnormals, Inf and NaN."""
    blocks = np.frombuffer(bytearray(rng.bytes(rows * spec.row_bytes(k))), spec.layout)
    if zeros:
        blocks["qs"] *= rng.random(blocks["qs"].shape) >= zeros
    if rng.random() < 0.9:
        for name in spec.float_fields:
            blocks[name] = rng.normal(0, 0.01, blocks.shape)
    return QTensor(spec, blocks.view(np.uint8).reshape(rows, spec.row_bytes(k)))


def _random_floats(rng: Generator, rows: int, columns: int) -> Floats:
    if rng.random() < 0.1:
        return rng.integers(1 << 32, size=(rows, columns), dtype=np.uint32).view(np.float32)
    return rng.standard_normal((rows, columns), np.float32)
