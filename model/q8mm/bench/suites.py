"""The suites by name. To add one, write a generator of tables and list it here: its docstring is its help."""

from collections.abc import Iterable, Iterator, Mapping

from threadpoolctl import threadpool_limits

from q8mm import cpu
from q8mm.bench import core, features, overheads, programs, rivals, speed
from q8mm.bench.suite import Benchmark, Suite, Table

SUITES: Mapping[str, Suite] = {
    "speed": speed.speed,
    "utilization": core.utilization,
    "workers": speed.workers,
    "crossover": speed.crossover,
    "queue": core.queue,
    "formats": core.formats,
    "format-speed": speed.format_speed,
    "sweeps": core.sweeps,
    "sparse": features.sparse,
    "fused": features.fused,
    "layers": features.layers,
    "unused": rivals.unused,
    "against": rivals.against,
    "overheads": overheads.overheads,
    "build": overheads.build,
    "memory": overheads.memory,
    "cocotb": programs.cocotb,
    "llama": programs.llama,
}

DEFAULT = ("speed", "utilization", "workers", "crossover")


def run_suites(bench: Benchmark, names: Iterable[str]) -> Iterator[tuple[str, Table]]:
    """Each table as soon as it is measured, with the name of its suite."""
    cpu.compile_loops(*bench.device.config.formats)  # Or a figure would depend on the suites before it.
    with threadpool_limits(1):  # Idle BLAS threads spin, which would count as CPU time.
        for name in names:
            for table in SUITES[name](bench):
                yield name, table
