"""Suites about speed: the simulator against CPU kernels, and projected hardware against the CPU path."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile

from q8mm.bench.core import CUBE, VECTOR
from q8mm.bench.measure import cpu_seconds
from q8mm.bench.suite import Benchmark, Row, Table
from q8mm.debug.samples import Shape, random_floats, random_job, spell
from q8mm.device.device import Device
from q8mm.device.job import Job
from q8mm.dispatch.policy import Threshold
from q8mm.errors import ToolError
from q8mm.formats import quantize
from q8mm.tools.ggml_cpu import Ggml
from q8mm.tools.process import usable_cores

_ROUNDS = 3
_BRIEF = 0.02  # seconds a round, where there are many sizes to time


def open_ggml() -> tuple[Ggml | None, str]:
    """ggml's scalar build, or a sentence on why it is not to be had."""
    try:
        return Ggml(), ""
    except ToolError as error:
        return None, f" ggml was not measured: {error}."


def speed(bench: Benchmark) -> Iterator[Table]:
    """the simulator and the CPU path, beside ggml's scalar kernel and NumPy float32"""
    ggml, missing = open_ggml()
    rows: list[Row] = []
    for shape in bench.shapes([CUBE, VECTOR]):
        job = random_job(shape, bench.format)
        simulated = job.macs / 1e9 / min(bench.simulate(shape).cpu_seconds for _ in range(_ROUNDS))
        cpu_path, scalar = _cpu_speeds(job, ggml)
        numpy = job.macs / 1e9 / cpu_seconds(partial(job.x.dequantize().__matmul__, job.w.dequantize().T))
        rows.append(
            {
                "shape": spell(shape),
                "simulated_gmacs": simulated,
                "cpu_path_gmacs": cpu_path,
                "ggml_gmacs": scalar,
                "numpy_gmacs": numpy,
                "simulated_to_ggml": scalar and simulated / scalar,
                "simulated_to_numpy": simulated / numpy,
                "cpu_path_to_ggml": scalar and cpu_path / scalar,
            }
        )
    note = (
        f"Per CPU-second, on one thread, in {bench.format}. The activations are already quantised.{missing}"
    )
    yield Table("Speed", rows, note, ("simulated_gmacs", "cpu_path_gmacs", "ggml_gmacs", "numpy_gmacs"))


def format_speed(bench: Benchmark) -> Iterator[Table]:
    """each format in the simulator against Q8_0, and on the CPU path against ggml's scalar kernel"""
    ggml, missing = open_ggml()
    formats = bench.device.config.formats
    for wanted in (CUBE, VECTOR):
        shape = max(bench.fit(wanted, format) for format in formats)
        # In turns, so that a drift in the machine's speed meets all formats alike.
        rounds = [[bench.simulate(shape, format) for format in formats] for _ in range(_ROUNDS)]
        speeds = [max(run.macs / run.cpu_seconds for run in runs) for runs in zip(*rounds, strict=True)]
        rows: list[Row] = []
        for format, simulated in zip(formats, speeds, strict=True):
            cpu_path, scalar = _cpu_speeds(random_job(shape, format), ggml)
            rows.append(
                {
                    "format": format,
                    "simulated_gmacs": simulated / 1e9,
                    "simulated_to_first": simulated / speeds[0],
                    "cpu_path_gmacs": cpu_path,
                    "ggml_gmacs": scalar,
                    "cpu_path_to_ggml": scalar and cpu_path / scalar,
                }
            )
        note = f"Per CPU-second, on one thread. The activations are already quantised.{missing}"
        yield Table(
            f"Speed by format: {spell(shape)}", rows, note, ("simulated_to_first", "cpu_path_to_ggml")
        )


def _cpu_speeds(job: Job, ggml: Ggml | None) -> tuple[float, float | None]:
    """GMAC/s of the CPU path and of ggml."""
    giga = job.macs / 1e9
    scalar = giga / cpu_seconds(partial(ggml.matmul, job.dense_w(), job.x)) if ggml else None
    return giga / cpu_seconds(job.run_on_cpu), scalar


def workers(bench: Benchmark) -> Iterator[Table]:
    """two workers against one, in wall time"""
    rows: list[Row] = []
    with Device(bench.device.config, 2, rtl=bench.rtl) as device:
        for shape in bench.shapes([(2048, 1024, 1024), (1, 14336, 4096)]):  # Long enough to be cut.
            rounds = [
                [bench.simulate(shape, device=it) for it in (bench.device, device)] for _ in range(_ROUNDS)
            ]
            best = [min(runs, key=lambda run: run.wall_seconds) for runs in zip(*rounds, strict=True)]
            rows += [
                {
                    "shape": spell(shape),
                    "workers": count,
                    "cycles": run.cycles,
                    "cpu_seconds": run.cpu_seconds,
                    "wall_seconds": run.wall_seconds,
                    "speedup": best[0].wall_seconds / run.wall_seconds,
                }
                for count, run in enumerate(best, 1)
            ]
    yield Table("Workers", rows, f"This process may use {usable_cores()} CPU cores.")


def crossover(bench: Benchmark) -> Iterator[Table]:
    """the CPU path's time against the hardware's projected time, size by size"""
    squares = [(size, size, size) for size in (32, 64, 128, 256, 512, 1024)]
    yield _crossover(bench, "Crossover: squares", squares)
    yield _crossover(bench, "Crossover: one row", [(1, size, size) for size in (32, 128, 512, 2048, 4096)])


def _crossover(bench: Benchmark, title: str, shapes: Sequence[Shape]) -> Table:
    hardware = bench.hardware
    rows: list[Row] = []
    for shape in bench.shapes(shapes):
        job = random_job(shape, bench.format)
        quantizing = cpu_seconds(partial(quantize, random_floats(*job.x.shape), job.x.spec), _BRIEF)
        cpu = quantizing + cpu_seconds(job.run_on_cpu, _BRIEF)
        projected = hardware.seconds(shape, bench.format, bench.run(shape).cycles, quantizing)
        rows.append(
            {
                "shape": spell(shape),
                "cpu_us": cpu * 1e6,
                "projected_us": projected * 1e6,
                "projected_speedup": cpu / projected,
                "faster": "rtl" if projected < cpu else "cpu",
                "threshold_route": Threshold().decide(*shape, bench.format).backend,
            }
        )
    note = (
        f"{crossing(rows)} Projected at {hardware.clock_mhz:g} MHz, with the host's quantising, "
        f"a launch of {hardware.launch_us:g} µs and a link of {hardware.link_gb_s:g} GB/s."
    )
    return Table(title, rows, note, ("cpu_us", "projected_us"))


def crossing(rows: Sequence[Row]) -> str:
    """Where the hardware takes the lead for good, in rows of rising size."""
    wins = list(takewhile(lambda row: row["faster"] == "rtl", reversed(rows)))
    if not wins:
        return "No crossover: the CPU is faster at the largest size."
    if len(wins) == len(rows):
        return "No crossover: the hardware would be faster at every size."
    return f"Crossover: the hardware would be faster from {wins[-1]['shape']} on."
