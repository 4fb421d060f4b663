"""The suites by name. To add one, write a generator of tables and list it here: its docstring is its help."""

from collections.abc import Iterable, Iterator, Mapping

from q8mm import cpu
from q8mm.bench import core, features, overheads, programs, speed
from q8mm.bench.suite import Benchmark, Suite, Table
from q8mm.golden import blas

SUITES: Mapping[str, Suite] = {
    "speed": speed.speed,
    "utilization": core.utilization,
    "workers": speed.workers,
    "crossover": speed.crossover,
    "formats": core.formats,
    "sweeps": core.sweeps,
    "sparse": features.sparse,
    "fused": features.fused,
    "overheads": overheads.overheads,
    "build": overheads.build,
    "memory": overheads.memory,
    "cocotb": programs.cocotb,
    "llama": programs.llama,
}

DEFAULT = ("speed", "utilization", "workers", "crossover")


def run_suites(bench: Benchmark, names: Iterable[str]) -> Iterator[tuple[str, Table]]:
    """Each table as soon as it is measured, with the name of its suite."""
    cpu.compile_loops()  # Otherwise a figure would depend on the suites before it.
    with blas.single_threaded():  # Idle BLAS threads spin, which would count as CPU time.
        for name in names:
            for table in SUITES[name](bench):
                yield name, table
