"""Suites that time a plain job on this core and on others, in turns: a machine's speed drifts."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from q8mm.bench.core import CUBE, VECTOR
from q8mm.bench.suite import Benchmark, Row, Table
from q8mm.debug.samples import Shape, spell
from q8mm.device.device import Device
from q8mm.simulator.sources import read_sources
from q8mm.tools.process import run

_ROUNDS = 5
_PLAIN = ("q8_0", "q4_0", "q5_0", "q4_1", "q5_1")
_OF_LAYERS = ("mul", "floats", "rows")
_Timer = Callable[[Shape], tuple[int, float]]
"""Runs a job, and gives its cycles and CPU seconds."""


def unused(bench: Benchmark) -> Iterator[Table]:
    """what the formats and features that a job does not use cost the simulator"""
    whole = bench.device.config
    plain = tuple(name for name in whole.formats if name in (*_PLAIN, bench.format))
    matmul_only = tuple(name for name in whole.features if name not in _OF_LAYERS)
    configs = [whole, replace(whole, formats=plain), replace(whole, features=matmul_only)]
    configs.append(replace(whole, features=()))
    configs.append(replace(whole, formats=(bench.format,), features=()))

    def timer(device: Device, shape: Shape) -> tuple[int, float]:
        measured = bench.simulate(shape, device=device)
        return measured.cycles, measured.cpu_seconds

    with ExitStack() as stack:
        devices = [stack.enter_context(Device(config, rtl=bench.rtl)) for config in dict.fromkeys(configs)]
        rows = _in_turns(bench, {device.config.name: partial(timer, device) for device in devices})
    note = f"A plain {bench.format} job, per CPU-second, on the whole core and on cores built with less."
    yield Table("Simulation speed beside cores with less", rows, note, ("simulated_gmacs",))


def against(bench: Benchmark) -> Iterator[Table]:
    """this q8mm beside the checkout that --against names, each with its own RTL and Python"""
    title = "Simulation speed beside another checkout"
    if bench.against is None:
        yield Table(title, [], "Not measured: it needs --against CHECKOUT.")
        return
    env = {name: value for name, value in os.environ.items() if name != "Q8MM_RTL"}
    ours = {"PYTHONPATH": str(Path(__file__).parents[2])}
    if rtl := bench.rtl or os.environ.get("Q8MM_RTL"):
        ours["Q8MM_RTL"] = os.fspath(rtl)

    def timer(changes: dict[str, str], shape: Shape) -> tuple[int, float]:
        script = str(Path(__file__).with_name("plain_job.py"))
        command = [sys.executable, "-P", script, bench.device.config.name, bench.format, *map(str, shape)]
        cycles, seconds = run(command, env=env | changes, what="timing a plain job").split()[-2:]
        return int(cycles), float(seconds)

    timers = {
        f"this one, RTL {read_sources(bench.rtl).hash}": partial(timer, ours),
        str(bench.against): partial(timer, {"PYTHONPATH": str(library_of(bench.against))}),
    }
    note = f"A plain {bench.format} job through Device.run, per CPU-second. Each must equal its CPU path."
    yield Table(title, _in_turns(bench, timers), note, ("simulated_gmacs",))


def library_of(checkout: Path) -> Path:
    if not (checkout / "model/q8mm/__init__.py").is_file():
        raise ValueError(f"{checkout} is no checkout of q8mm: it lacks model/q8mm")
    return checkout.absolute() / "model"


def _in_turns(bench: Benchmark, timers: Mapping[str, _Timer]) -> list[Row]:
    rows: list[Row] = []
    for m, n, k in bench.shapes([CUBE, VECTOR]):
        rounds = [[timer((m, n, k)) for timer in timers.values()] for _ in range(_ROUNDS)]
        best = [min(runs) for runs in zip(*rounds, strict=True)]
        rows += [
            {
                "shape": spell((m, n, k)),
                "what": what,
                "cycles": cycles,
                "simulated_gmacs": m * n * k / seconds / 1e9,
                "first_to_this": seconds / best[0][1],
            }
            for what, (cycles, seconds) in zip(timers, best, strict=True)
        ]
    return rows
