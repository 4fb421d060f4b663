"""Suites that time a plain job on this core and on others, in turns: a machine's speed drifts."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from q8mm.bench import programs
from q8mm.bench.core import CUBE, VECTOR
from q8mm.bench.suite import Benchmark, Row, Table
from q8mm.bridge.timing import llama_bench
from q8mm.debug.samples import Shape, spell
from q8mm.device.device import Device
from q8mm.simulator.sources import users_list
from q8mm.tools.process import run, usable_cores

_ROUNDS, _PROGRAM_ROUNDS = 5, 2
_PLAIN = ("q8_0", "q4_0", "q5_0", "q4_1", "q5_1")
_OF_LAYERS = ("mul", "floats", "rows")
_FEW_ROWS = [(m, 2048, 4096) for m in (2, 4, 8)]


class _Timing(NamedTuple):
    seconds: float
    cycles: int
    build: str
    cpu_path_seconds: float = 0


_Timer = Callable[[Shape], _Timing]


def unused(bench: Benchmark) -> Iterator[Table]:
    """what the formats and features that a job does not use cost the simulator"""
    whole = bench.device.config
    plain = tuple(name for name in whole.formats if name in (*_PLAIN, bench.format))
    matmul_only = tuple(name for name in whole.features if name not in _OF_LAYERS)
    configs = [whole, replace(whole, formats=plain), replace(whole, features=matmul_only)]
    configs.append(replace(whole, features=()))
    configs.append(replace(whole, formats=(bench.format,), features=()))

    def timer(device: Device, shape: Shape) -> _Timing:
        measured = bench.simulate(shape, device=device)
        return _Timing(measured.cpu_seconds, measured.cycles, device.build)

    with ExitStack() as stack:
        devices = [stack.enter_context(Device(config, rtl=bench.rtl)) for config in dict.fromkeys(configs)]
        timers = {device.config.name: partial(timer, device) for device in devices}
        rows = _in_turns(bench.shapes([CUBE, VECTOR]), timers)
    note = f"A plain {bench.format} job, per CPU-second, on the whole core and on cores built with less."
    yield Table("Simulation speed beside cores with less", rows, note, ("simulated_gmacs",))


def against(bench: Benchmark) -> Iterator[Table]:
    """this q8mm beside the checkout that --against names, each with its own RTL and Python"""
    title = "Simulation speed beside another checkout"
    if bench.against is None:
        yield Table(title, [], "Not measured: it needs --against CHECKOUT.")
        return
    config = bench.device.config.name
    env = {name: value for name, value in os.environ.items() if name != "Q8MM_RTL"}
    env["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, which would count as CPU time.
    ours = {"PYTHONPATH": str(Path(__file__).parents[2]), "Q8MM_RTL": users_list(bench.rtl)}
    folders = library_of(bench.against), bench.against.absolute() / "tb"
    checkouts = {
        f"this one, RTL {bench.device.rtl_hash}": env | ours,
        str(bench.against): env | {"PYTHONPATH": os.pathsep.join(map(str, folders))},
    }

    def timer(env: dict[str, str], shape: Shape) -> _Timing:
        script = str(Path(__file__).with_name("plain_job.py"))
        command = [sys.executable, "-P", script, config, bench.format, *map(str, shape)]
        cycles, seconds, cpu_path, build = run(command, env=env, what="timing a plain job").split()[-4:]
        return _Timing(float(seconds), int(cycles), build, float(cpu_path))

    timers = {what: partial(timer, env) for what, env in checkouts.items()}
    note = f"A plain {bench.format} job through Device.run, per CPU-second. Each must equal its CPU path."
    rows = _in_turns(bench.shapes([CUBE, VECTOR, *_FEW_ROWS]), timers)
    yield Table(title, rows, note, ("simulated_gmacs",))
    if programs.has_cocotb() and bench.max_size is None:
        yield _cocotb(config, checkouts)
    if bench.model:
        yield _llama(config, llama_bench(bench.model, *programs.tokens(bench)), checkouts)


def _cocotb(config: str, checkouts: Mapping[str, Mapping[str, str]]) -> Table:
    def speed(env: Mapping[str, str]) -> float:
        return float(programs.cocotb_rows(config, env=env)[-1]["cycles_per_second"] or 0)

    rounds = [list(map(speed, checkouts.values())) for _ in range(_PROGRAM_ROUNDS)]
    best = [max(speeds) for speeds in zip(*rounds, strict=True)]
    rows: list[Row] = [
        {"what": what, "cycles_per_second": each, "first_to_this": best[0] / each}
        for what, each in zip(checkouts, best, strict=True)
    ]
    return Table("cocotb beside another checkout", rows, "Each one's own bench `random`, in wall time.")


def _llama(config: str, program: Sequence[str], checkouts: Mapping[str, Mapping[str, str]]) -> Table:
    def seconds(env: Mapping[str, str]) -> float:
        command = [sys.executable, "-P", "-m", "q8mm", "run", "--backend=rtl", f"--config={config}", "--"]
        started = time.perf_counter()
        run([*command, *program], env=env, what="running llama-bench")
        return time.perf_counter() - started

    rounds = [list(map(seconds, checkouts.values())) for _ in range(_PROGRAM_ROUNDS)]
    best = [min(times) for times in zip(*rounds, strict=True)]
    rows: list[Row] = [
        {"what": what, "wall_seconds": each, "first_to_this": each / best[0]}
        for what, each in zip(checkouts, best, strict=True)
    ]
    note = f"The whole of `q8mm run --backend rtl` on llama-bench, with {usable_cores()} CPU cores."
    return Table("llama.cpp beside another checkout", rows, note)


def library_of(checkout: Path) -> Path:
    if not (checkout / "model/q8mm/__init__.py").is_file():
        raise ValueError(f"{checkout} is no checkout of q8mm: it lacks model/q8mm")
    return checkout.absolute() / "model"


def _in_turns(shapes: Sequence[Shape], timers: Mapping[str, _Timer]) -> list[Row]:
    rows: list[Row] = []
    for m, n, k in shapes:
        rounds = [[timer((m, n, k)) for timer in timers.values()] for _ in range(_ROUNDS)]
        best = [
            min(runs)._replace(cpu_path_seconds=min(run.cpu_path_seconds for run in runs))
            for runs in zip(*rounds, strict=True)
        ]
        for what, timing in zip(timers, best, strict=True):
            row: Row = {"shape": spell((m, n, k)), "what": what, "build": timing.build}
            row |= {"cycles": timing.cycles, "simulated_gmacs": m * n * k / timing.seconds / 1e9}
            row["first_to_this"] = timing.seconds / best[0].seconds
            if timing.cpu_path_seconds:
                row["cpu_path_first_to_this"] = timing.cpu_path_seconds / best[0].cpu_path_seconds
            rows.append(row)
    return rows
