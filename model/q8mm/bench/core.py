"""Suites about the core: how full it keeps its array and its bus."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from q8mm.bench.suite import Benchmark, Row, Table, bus_share
from q8mm.debug.samples import Shape, random_job, spell
from q8mm.simulator.config import LANE_VALUES

CUBE, VECTOR = (1024, 1024, 1024), (1, 4096, 4096)

_UNALIGNED_VECTOR = (1, 1536, 576)
_SMOLLM2 = ((576, 576), (192, 576), (1536, 576), (576, 1536), (49152, 576))  # N and K
_SMOLLM2_LAYER = ((576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536))
_SMALL, _PREFILL = (128, 256, 512), (512, 4096, 4096)
_RANDOM_SHAPES = 30
_BOTH = ("utilization", "bus_share")


def utilization(bench: Benchmark) -> Iterator[Table]:
    """array and bus utilisation on named shapes and on SmolLM2's"""
    named = [CUBE, (512, 1024, 14336), _SMALL, (250, 1000, 2080), VECTOR, _UNALIGNED_VECTOR]
    yield Table("Named shapes", _rows(bench, named), plot=_BOTH)
    yield Table("SmolLM2-135M at M = 128", _rows(bench, [(128, *nk) for nk in _SMOLLM2]), plot=_BOTH[:1])


def formats(bench: Benchmark) -> Iterator[Table]:
    """each format of the core, where the bus is the limit and where the array is"""
    for title, shapes in (("one row", [VECTOR, _UNALIGNED_VECTOR]), ("many rows", [_PREFILL])):
        yield Table(f"Formats: {title}", _rows(bench, shapes, bench.device.config.formats), plot=_BOTH)


def queue(bench: Benchmark) -> Iterator[Table]:
    """many jobs through run_many, beside the same jobs one by one"""
    batches = {
        f"16 of {spell(bench.fit(_SMALL))}": [_SMALL] * 16,
        "4 SmolLM2 layers at M = 1": [(1, n, k) for n, k in _SMOLLM2_LAYER] * 4,
    }
    rows: list[Row] = []
    for what, shapes in batches.items():
        jobs = [random_job(bench.fit(shape), bench.format) for shape in shapes]
        result = bench.device.run_many([(job.w, job.x) for job in jobs])
        for job, output in zip(jobs, result.output, strict=True):
            bench.checked(job, replace(result, output=output))
        alone = sum(bench.run(shape).cycles for shape in shapes)
        rows += [
            {
                "what": f"{what}, {how}",
                "cycles": cycles,
                "utilization": result.macs / (cycles * result.config.peak_macs),
                "bus_share": bus_share(sum(job.w.nbytes for job in jobs), cycles, result.config),
            }
            for how, cycles in (("run_many", result.cycles), ("one by one", alone))
        ]
    note = "" if "queue" in bench.device.config.features else "This core has no queue."
    yield Table("Many jobs", rows, note, _BOTH)


def sweeps(bench: Benchmark) -> Iterator[Table]:
    """squares from 128 to 2048, batches from 1 to 512, unaligned shapes and random ones"""
    squares = [(size, size, size) for size in (128, 256, 512, 1024, 2048)]
    batches = [(1 << power, 2048, 2048) for power in range(10)]
    unaligned = [(3, 1001, 1056), (9, 129, 4128), (33, 777, 96), (129, 129, 1120), (131, 2049, 352)]
    unaligned += [(257, 63, 3104), (385, 641, 992), (1000, 7, 2080), (1023, 1025, 32)]
    yield Table("Squares", _rows(bench, squares), plot=("simulated_gmacs",))
    yield Table("Batch sizes", _rows(bench, batches), plot=_BOTH)
    yield Table("Unaligned shapes", _rows(bench, unaligned), plot=_BOTH)
    yield Table("Random shapes", _rows(bench, _random_shapes()), plot=_BOTH[:1])


def _random_shapes() -> list[Shape]:
    """The same in every run, smallest first: M from 128 to 512, N from 192 to 1536, K from 512 to 4096."""
    sizes = (128, 192, 16) * 2 ** np.random.default_rng(0).uniform(0, (2, 3, 3), (_RANDOM_SHAPES, 3))
    return sorted(((int(m), int(n), int(blocks) * LANE_VALUES) for m, n, blocks in sizes), key=prod)


def _rows(bench: Benchmark, shapes: Iterable[Shape], formats: Sequence[str] = ()) -> list[Row]:
    runs = [bench.run(shape, each) for shape in bench.shapes(shapes) for each in formats or [bench.format]]
    return [
        {
            "shape": spell(run.shape),
            "format": run.format,
            "cycles": run.cycles,
            "utilization": run.utilization,
            "bus_share": run.bus_share,
            "simulated_gmacs": run.macs / run.cpu_seconds / 1e9,
        }
        for run in runs
    ]
