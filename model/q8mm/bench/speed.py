"""Suites about speed: the simulator against CPU kernels, and projected hardware against the CPU path."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import takewhile

from q8mm.bench.core import CUBE, VECTOR
from q8mm.bench.measure import cpu_seconds
from q8mm.bench.suite import Benchmark, Row, Table, simulate
from q8mm.debug.samples import Shape, random_floats, random_job, spell
from q8mm.device.device import Device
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
        job = random_job(shape, "q8_0")
        giga = job.macs / 1e9
        simulated = giga / min(simulate(bench.device, shape).cpu_seconds for _ in range(_ROUNDS))
        cpu_path = giga / cpu_seconds(job.run_on_cpu)
        scalar = giga / cpu_seconds(partial(ggml.matmul, job.dense_w(), job.x)) if ggml else None
        numpy = giga / cpu_seconds(partial(job.x.dequantize().__matmul__, job.w.dequantize().T))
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
    note = f"Per CPU-second, on one thread. Q8_0, with the activations already quantised.{missing}"
    yield Table("Speed", rows, note, ("simulated_gmacs", "cpu_path_gmacs", "ggml_gmacs", "numpy_gmacs"))


def workers(bench: Benchmark) -> Iterator[Table]:
    """two workers against one, in wall time"""
    shape = bench.fit((2048, 2048, 2048))
    one = bench.run(shape)
    with Device(bench.device.config, 2, rtl=bench.rtl) as device:
        two = simulate(device, shape)
    rows: list[Row] = [
        {
            "shape": spell(shape),
            "workers": count,
            "cycles": run.cycles,
            "cpu_seconds": run.cpu_seconds,
            "wall_seconds": run.wall_seconds,
            "speedup": one.wall_seconds / run.wall_seconds,
        }
        for count, run in enumerate((one, two), 1)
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
        quantizing = cpu_seconds(partial(quantize, random_floats(shape[0], shape[2])), _BRIEF)
        cpu = quantizing + cpu_seconds(random_job(shape, "q8_0").run_on_cpu, _BRIEF)
        projected = hardware.seconds(shape, "q8_0", bench.run(shape).cycles, quantizing)
        rows.append(
            {
                "shape": spell(shape),
                "cpu_us": cpu * 1e6,
                "projected_us": projected * 1e6,
                "projected_speedup": cpu / projected,
                "faster": "rtl" if projected < cpu else "cpu",
                "threshold_route": Threshold().decide(*shape, "q8_0").backend,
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
