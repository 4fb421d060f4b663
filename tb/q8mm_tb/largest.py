"""Whole jobs of the largest sizes, on the fast simulator. Under cocotb they would take minutes.

Their counts and offsets pass through every power of two that a job can reach.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from q8mm.debug.mismatch import describe, explain
from q8mm.device import regmap
from q8mm.device.builds import Builds
from q8mm.device.descriptor import Descriptor, pack
from q8mm.device.driver import Driver, Matrix
from q8mm.device.job import MAX_SIZE, Job
from q8mm.errors import RtlError
from q8mm.formats import FORMATS
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import LANE_VALUES, Config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import RtlPath
from q8mm_tb.env.extents import kinds_of_job, with_every_matrix
from q8mm_tb.env.stimulus import can_run, make_job

_CYCLES_A_DESCRIPTOR = 1000  # Far more than any core needs, beside the memory's latency.


def run_largest(config: Config, rtl: RtlPath, seed: int, reference: Reference) -> int:
    """Build if need be, and `check_largest`."""
    with closing(quick_simulator(Builds(config, rtl).library, config)) as simulator:
        return check_largest(Driver(simulator, config), seed, reference)


def quick_simulator(library: Path, config: Config) -> Simulator:
    """Waiting for memory would only make these jobs longer."""
    return Simulator(library, replace(config, memory="ideal", read_latency=1, write_latency=1, bandwidth=1))


def check_largest(driver: Driver, seed: int = 1, reference: Reference = GGML) -> int:
    """Raise `RtlError` at the first job that fails, or else count the jobs."""
    config, count = driver.config, 0
    for job in _jobs(np.random.default_rng(seed), config):
        if can_run(config, job):
            try:
                y, _ = driver.execute(job)
            except RtlError as error:
                raise RtlError(f"{describe(job)}: {error}") from None
            if difference := explain(job, y, config, reference):
                raise RtlError(difference)
            count += 1
    if "queue" in config.features:
        _check_longest_queue(driver)
    return count


def _jobs(rng: Generator, config: Config) -> Iterator[Job]:
    # These fill the sums and the buffers, in tiles of each shape.
    for block, format in {FORMATS[name].block: name for name in reversed(config.formats)}.items():
        chunk = max(config.chunk_blocks * LANE_VALUES, block)
        for m, n, k in (
            (config.tile_m * 3 // 2 + 1, config.tile_n + 1, block),
            (config.tile_m // 4, 3 * config.tile_n + 1, block),
            (config.tile_m, 33, 3 * chunk),
            (1, 33, 8 * chunk),
        ):
            yield with_every_matrix(rng, config, make_job(rng, m, n, k, format))
    for format in config.formats:
        yield make_job(rng, 1, 1, MAX_SIZE, format)
    yield from (job for job in kinds_of_job(rng, config, 1, 1, MAX_SIZE) if "sparse" in job.mode)
    yield from (job for job in kinds_of_job(rng, config, 1, MAX_SIZE, 0) if "sparse" not in job.mode)
    yield make_job(rng, 1, MAX_SIZE, LANE_VALUES)
    yield make_job(rng, MAX_SIZE, 1, LANE_VALUES)


def _check_longest_queue(driver: Driver) -> None:
    """Its jobs are empty, and each waits for all before it."""
    nowhere = Matrix(0, 0)
    words = pack([Descriptor(0, 0, 0, FORMATS["q8_0"].ggml_type, nowhere, nowhere, nowhere)]).repeat(
        MAX_SIZE, 0
    )
    words[:, regmap.DESCRIPTOR.index(regmap.AFTER.offset)] = np.arange(MAX_SIZE)
    with driver.memory.placed(words) as queue:
        driver.start_queue(queue.address, MAX_SIZE)
        ended = driver.port.wait(MAX_SIZE * _CYCLES_A_DESCRIPTOR)
    if (done := driver.jobs_done()) != MAX_SIZE or not ended:
        raise RtlError(f"a queue of {MAX_SIZE} empty jobs stopped after {done}")
    driver.finish()
