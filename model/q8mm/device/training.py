"""The jobs that guide a build.

The compiler takes code that they never reach to be rare, and makes it small and slow. So they use every
format and stage, with most of their cycles in what users run most.
"""

import hashlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from q8mm.device.cut import Work
from q8mm.device.job import OUTPUT_FORMATS, Job, refusal
from q8mm.device.unit import drive
from q8mm.errors import RtlError
from q8mm.formats import FORMATS
from q8mm.formats.blocks import Floats
from q8mm.formats.samples import random_tensor
from q8mm.formats.sparse import PANEL_ROWS, compress
from q8mm.formats.tensor import QTensor
from q8mm.golden.rows import REDUCTIONS
from q8mm.golden.table import LINES
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.simulator import Simulator

_K = 1280
_MANY_ROWS = 45
# Cycles, by the number of activation rows: for the core's first format, and for each of the others.
_USUAL = {1: 150_000, 3: 30_000, 7: 20_000, _MANY_ROWS: 30_000}
_OTHERS = {1: 10_000, 5: 2_000, _MANY_ROWS: 2_000}


def _jobs(config: Config) -> Iterator[Job]:
    rng = np.random.default_rng(0)

    def matmul(format: str, m: int, cycles: int, k: int = _K) -> Job:
        spec = FORMATS[format]
        n = PANEL_ROWS * int(1 + cycles / Work(format, (m, PANEL_ROWS, k)).least_cycles(config))
        return Job(random_tensor(rng, spec, (n, k)), random_tensor(rng, spec.activation, (m, k)))

    def floats(*shape: int) -> Floats:
        return rng.standard_normal(shape, np.float32)

    for index, format in enumerate(config.formats):
        yield from (matmul(format, *each) for each in (_OTHERS if index else _USUAL).items())
    for each in _OTHERS.items():
        job = matmul("q8_0", *each)
        blocks = job.dense_w().blocks.copy()
        blocks["qs"] *= rng.random(blocks["qs"].shape) < 0.5
        yield replace(job, w=compress(QTensor(job.w.spec, blocks.view(np.uint8))))
    job, table = matmul("q8_0", _MANY_ROWS, _OTHERS[_MANY_ROWS], k=256), floats(LINES, 2)
    m, n, _ = job.shape
    yield replace(job, addend=floats(1, n), table=table, quantize=True)
    yield replace(job, sums=floats(m, n), addend=floats(m, n), relu=True)
    yield replace(job, table=table, factor=floats(m, n))
    rows = floats(6, _K)
    yield Job.streaming(rows, scale=floats(6, 1), exp=True)
    yield from (Job.streaming(rows, reduce=name) for name in REDUCTIONS)
    yield from (Job.streaming(rows, quantize=True, y_format=name) for name in OUTPUT_FORMATS)


def main(library: str, name: str) -> None:
    """Print a digest of every output and counter. A core that fails a job still guides its build."""
    state, config = hashlib.sha256(), get_config(name)
    timing = {name: getattr(Config, name) for name in ("read_latency", "write_latency", "outstanding")}
    for memory, count in (("ideal", None), ("ddr4-2400", 2)):
        config = replace(config, memory=memory, bandwidth=1, **timing)
        with closing(Simulator(Path(library), config)) as simulator:
            core = drive(simulator, config)
            jobs = [
                job
                for job in _jobs(core.config)
                if not refusal(core.config, job.w.format, job.shape, job.features)
            ]
            for job in jobs[:count]:
                try:
                    output, counters = core.execute(job)
                    state.update(output.tobytes() + repr(counters).encode())
                except RtlError as error:
                    state.update(str(error).encode())
    print(state.hexdigest())
