"""Suites about all that surrounds the simulation: quantising, the shim, starting, building and memory."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from q8mm import cpu
from q8mm.bench.core import CUBE, VECTOR
from q8mm.bench.measure import cpu_seconds
from q8mm.bench.speed import open_ggml
from q8mm.bench.suite import Benchmark, Row, Table
from q8mm.debug.samples import Shape, random_floats, random_job, spell
from q8mm.dispatch.shim import matmul, route
from q8mm.formats import FORMATS, quantize
from q8mm.tools.process import run

_TINY = (1, 32, 32)
_STARTS = 3


def overheads(bench: Benchmark) -> Iterator[Table]:
    """the quantisers, the shim on a tiny matmul, and a warm start"""
    yield _quantizers(bench)
    yield _tiny_matmul(bench)
    yield _starts(bench)


def build(bench: Benchmark) -> Iterator[Table]:
    """a cold build of the simulator"""
    note = "With the tools installed, and without the compiler's cache."
    yield Table("Cold build", [_times(_probe(bench, "build"))], note)


def memory(bench: Benchmark) -> Iterator[Table]:
    """the peak memory of a process that runs one matmul, up to 4096×4096×4096"""
    rows: list[Row] = []
    for shape, backend in product(bench.shapes([_TINY, VECTOR, CUBE, (4096, 4096, 4096)]), ("rtl", "cpu")):
        found = _probe_matmul(bench, backend, shape)
        sizes = {key: found[key] for key in ("data_mb", "peak_mb")}
        rows.append({"shape": spell(shape), "backend": backend, **sizes})
    note = "Resident memory, with float32 activations. The RTL has a worker for each CPU core."
    yield Table("Memory", rows, note, ("data_mb", "peak_mb"))


def _starts(bench: Benchmark) -> Table:
    rows: list[Row] = []
    tiny = bench.fit(_TINY)
    for backend, shape in (("rtl", tiny), ("cpu", tiny), ("cpu", bench.fit(VECTOR))):
        starts = [_probe_matmul(bench, backend, shape) for _ in range(_STARTS)]
        quickest = min(starts, key=lambda start: start["wall_seconds"])
        rows.append({"shape": spell(shape), "backend": backend, **_times(quickest)})
    note = "From starting Python to the first result, with all that is compiled in its cache."
    return Table("Warm start", rows, note)


def _quantizers(bench: Benchmark) -> Table:
    ggml, missing = open_ggml()
    m, _, k = bench.fit((512, 1, 4096), "q8_K")
    x = random_floats(m, k)
    rows: list[Row] = []
    for format in FORMATS:
        ours = x.size / cpu_seconds(partial(quantize, x, format)) / 1e6
        theirs = x.size / cpu_seconds(partial(ggml.quantize, x, format)) / 1e6 if ggml else None
        rows.append(
            {"format": format, "mvalues": ours, "ggml_mvalues": theirs, "to_ggml": theirs and ours / theirs}
        )
    note = f"{spell(x.shape)} values, per CPU-second, beside ggml's reference quantisers.{missing}"
    return Table("Quantisers", rows, note, ("mvalues", "ggml_mvalues"))


def _tiny_matmul(bench: Benchmark) -> Table:
    job = random_job(bench.fit(_TINY), bench.format)
    x = random_floats(*job.x.shape)
    bench.checked(job, bench.device.run(job.w, job.x))
    calls: dict[str, Callable[[], object]] = {
        "quantise and multiply, without the shim": lambda: cpu.matmul(job.dense_w(), quantize(x, job.x.spec)),
        "q8mm.matmul, routed to the CPU": lambda: matmul(job.w, x, backend="auto", min_macs=job.macs + 1),
        "q8mm.route alone": lambda: route(job.w, x, backend="auto", min_macs=job.macs + 1),
        "Device.run, on quantised activations": lambda: bench.device.run(job.w, job.x),
    }
    rows: list[Row] = [{"what": what, "cpu_us": cpu_seconds(call) * 1e6} for what, call in calls.items()]
    return Table(f"A tiny matmul: {spell(job.shape)}", rows)


def _times(found: dict[str, float]) -> Row:
    return {"wall_seconds": found["wall_seconds"], "cpu_seconds": found["cpu_seconds"]}


def _probe_matmul(bench: Benchmark, backend: str, shape: Shape) -> dict[str, float]:
    reference = bench.reference.arithmetic.name, json.dumps(bench.reference.tolerance)
    return _probe(bench, backend, bench.format, *reference, *shape)


def _probe(bench: Benchmark, *arguments: object) -> dict[str, float]:
    core = bench.device.config.name, bench.rtl or ""
    command = [sys.executable, "-P", "-m", "q8mm.bench.probe", *map(str, (time.time(), *core, *arguments))]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    found: dict[str, float] = json.loads(run(command, env=env, what="the probe").splitlines()[-1])
    return found
