"""Running mutants against the regression, in stages. Only those still alive meet the next stage."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from q8mm.device.driver import Driver
from q8mm.errors import RtlError
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import Sources
from q8mm.tools.progress import progress
from q8mm_tb import arithmetic, formal
from q8mm_tb.largest import check_largest, quick_simulator
from q8mm_tb.mutation.schemata import VARIABLE, plant
from q8mm_tb.mutation.sites import Mutant
from q8mm_tb.regression import HUGE, NARROW, OUR_BENCHES, SMALL, WIDE
from q8mm_tb.report import Report
from q8mm_tb.run import Run
from q8mm_tb.runner import simulate

_RUNS = (
    Run(",".join(OUR_BENCHES), SMALL),
    Run("smoke,features.in_place,features.one_id_is_late", SMALL, initial="zeros"),
    Run("smoke,features.in_place,features.one_id_is_late", SMALL, initial="ones"),
    Run("random,faults.bus_errors", NARROW),
    Run("features.each_alone", WIDE),
)
_ARITHMETIC_FILES = ("arith/", "fused/q8mm_quantize")
# The benches that are likeliest to catch a fault in these files, which therefore run first.
_FIRST: dict[str, tuple[str, ...]] = {
    "fused/": ("features", "rows"),
    "sparse/": ("streams", "features"),
    "cells/q8mm_delay": ("features",),
    "cells/q8mm_credits": ("features",),
    "control/q8mm_job": ("smoke", "faults"),
    "control/q8mm_axil": ("registers",),
    "control/q8mm_control": ("smoke", "queue", "faults"),
    "control/q8mm_queue": ("queue",),
    "control/q8mm_host": ("smoke", "efficiency"),
    "q8_0_matmul": ("smoke", "efficiency"),
    "": ("smoke", "random", "efficiency"),
}
_OF_WIDTH = ("narrowed_operand", "lost_carry")  # For these kinds, `extents` comes next.
# A mutant counts as hung after this many times the unchanged core's time, and a minute more.
_PATIENCE, _GRACE_SECONDS = 8, 60

Trial = Callable[[int, Mutant], str | None]
"""Tells the first failure with this mutant awake."""


def hunt(
    sources: Sources, planted: Sources, mutants: Mapping[int, Mutant], folder: Path, workers: int
) -> dict[int, str]:
    """What killed each mutant that was killed. The unchanged core must pass each stage first."""
    killers: dict[int, str] = {}
    for label, prefix, prepare in _stages(sources, planted, folder.absolute()):
        alive = [n for n, mutant in mutants.items() if n not in killers and mutant.file.startswith(prefix)]
        if not alive:
            continue
        stage = prepare()
        with progress(label, len(alive)) as advance, ThreadPoolExecutor(workers) as pool:
            for number, failure in zip(
                alive, pool.map(stage, alive, map(mutants.__getitem__, alive)), strict=True
            ):
                if failure:
                    killers[number] = failure.splitlines()[0]
                advance(1)
    return killers


def _stages(
    sources: Sources, planted: Sources, folder: Path
) -> Iterator[tuple[str, tuple[str, ...], Callable[[], Trial]]]:
    """A label, the files whose mutants it can catch, and how to set it up."""
    yield "arithmetic", _ARITHMETIC_FILES, partial(_arithmetic, planted)
    for index, run in enumerate(_RUNS, 1):
        yield f"stage {index}", ("",), partial(_benches, replace(run, rtl=planted, fail_fast=True), folder)
    yield "largest jobs", ("",), partial(_largest, planted)
    for cell in formal.proved_cells():
        files = tuple(file for file in sources.files if Path(file).stem == cell)
        yield f"proof of {cell}", files, partial(_proof, sources, cell)


def _benches(run: Run, folder: Path) -> Trial:
    def attempt(number: int, timeout: float, tests: str) -> Report:
        own = folder / str(number)
        settings = {"Q8MM_FAILURES": str(own)}
        return simulate(
            replace(
                run, tests=tests, plusargs=(f"+mutant={number}",), folder=own, env=settings, timeout=timeout
            )
        )

    unchanged = attempt(0, run.timeout, run.tests)
    unchanged.check()
    timeout = _PATIENCE * unchanged.wall_seconds + _GRACE_SECONDS

    def stage(number: int, mutant: Mutant) -> str | None:
        first = next(names for prefix, names in _FIRST.items() if mutant.file.startswith(prefix))
        first += ("extents",) * (mutant.kind in _OF_WIDTH)
        tests = sorted(run.tests.split(","), key=lambda name: (*first, name).index(name))
        return next(
            (f"{c.name}: {c.failure}" for c in attempt(number, timeout, ",".join(tests)).failures), None
        )

    return stage


def _arithmetic(planted: Sources) -> Trial:
    def attempt(number: int, file: str) -> None:
        for unit in sorted(arithmetic.UNITS, key=lambda unit: unit.partition("_")[0] not in file):
            arithmetic.check_unit(unit, arithmetic.KINDS, planted, plusarg=f"+mutant={number}")

    attempt(0, "")
    return lambda number, mutant: _failure(partial(attempt, number, mutant.file))


def _largest(planted: Sources) -> Trial:
    config = get_config(HUGE)
    library, opening = build_library(config, planted), threading.Lock()

    def attempt(number: int) -> None:
        with opening, patch.dict(os.environ, {VARIABLE: str(number)}):
            simulator = quick_simulator(library, config)
        with closing(simulator):
            check_largest(Driver(simulator, config))

    attempt(0)
    return lambda number, _: _failure(partial(attempt, number))


def _proof(sources: Sources, cell: str) -> Trial:
    def trial(_: int, mutant: Mutant) -> str | None:
        failure = _failure(partial(formal.prove, cell, {}, plant(sources, [mutant], 1)))
        return failure if failure and formal.REFUTED in failure else None  # Running out of time is no kill.

    formal.prove(cell, {}, sources)
    return trial


def _failure(check: Callable[[], object]) -> str | None:
    try:
        check()
    except RtlError as error:
        return str(error)
    return None
