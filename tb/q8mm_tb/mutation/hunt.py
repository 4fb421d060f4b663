"""Running mutants against the regression, in stages. Only those still alive meet the next stage."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from q8mm.errors import RtlError
from q8mm.simulator.sources import Sources
from q8mm.tools.progress import progress
from q8mm_tb import arithmetic
from q8mm_tb.mutation.sites import Mutant
from q8mm_tb.regression import NARROW, OUR_BENCHES, SMALL, WIDE
from q8mm_tb.report import Report
from q8mm_tb.run import Run
from q8mm_tb.runner import simulate

_RUNS = (
    Run(",".join(OUR_BENCHES), SMALL),
    Run("smoke,features.in_place,features.one_id_is_late", SMALL, initial="zeros"),
    Run("smoke,features.in_place,features.one_id_is_late", SMALL, initial="ones"),
    Run("random", NARROW),
    Run("features.each_alone", WIDE),
)
_ARITHMETIC_FILES = ("arith/", "fused/q8mm_quantize")
# The benches that are likeliest to catch a fault in these files, which therefore run first.
_FIRST = {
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
    "": ("smoke", "random"),
}
# A mutant counts as hung after this many times the unchanged core's time, and a minute more.
_PATIENCE, _GRACE_SECONDS = 8, 60

Trial = Callable[[int, Mutant], str | None]
"""Tells the first failure with this mutant awake."""


def hunt(planted: Sources, mutants: Mapping[int, Mutant], folder: Path, workers: int) -> dict[int, str]:
    """What killed each mutant that was killed. The unchanged core must pass each stage first."""
    killers: dict[int, str] = {}
    for label, prefix, prepare in _stages(planted, folder.absolute()):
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


def _stages(planted: Sources, folder: Path) -> Iterator[tuple[str, tuple[str, ...], Callable[[], Trial]]]:
    """A label, the files whose mutants it can catch, and how to set it up."""
    yield "arithmetic", _ARITHMETIC_FILES, partial(_arithmetic, planted)
    for index, run in enumerate(_RUNS, 1):
        yield f"stage {index}", ("",), partial(_benches, replace(run, rtl=planted, fail_fast=True), folder)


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
        tests = sorted(run.tests.split(","), key=lambda name: (*first, name).index(name))
        return next(
            (f"{c.name}: {c.failure}" for c in attempt(number, timeout, ",".join(tests)).failures), None
        )

    return stage


def _arithmetic(planted: Sources) -> Trial:
    def attempt(number: int, file: str) -> str | None:
        try:
            for unit in sorted(arithmetic.UNITS, key=lambda unit: unit.partition("_")[0] not in file):
                arithmetic.check_unit(unit, arithmetic.KINDS, planted, plusarg=f"+mutant={number}")
        except RtlError as error:
            return str(error)
        return None

    if failure := attempt(0, ""):
        raise RtlError(failure)
    return lambda number, mutant: attempt(number, mutant.file)
