"""The one way to run a bench, for pytest, `q8mm-sim` and make alike."""

import json
import os
import re
import shutil
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from q8mm.device.failures import failures_folder
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import Sources, read_sources, users_list
from q8mm.tools.cache import digest
from q8mm.tools.process import process_group, start
from q8mm_tb import benches, icarus, toolchain
from q8mm_tb.report import Case, Report
from q8mm_tb.results import Echo, read_cases
from q8mm_tb.run import (
    FAILURE_FILE,
    FORMATS_FILE,
    FUNCTIONAL_FILE,
    INITIAL_VALUES,
    LOG_FILE,
    OUTPUT,
    RESULTS_FILE,
    SIMULATORS,
    WAVES_FILE,
    Run,
)
from q8mm_tb.selection import choose
from q8mm_tb.unit import benches as unit_benches

CORE_BENCHES = (
    "smoke",
    "registers",
    "random",
    "faults",
    "directed",
    "features",
    "streams",
    "rows",
    "queue",
    "extents",
)
"""What any core behind our ports and registers must pass. Tests use only the features that it reports."""
UNIT_BENCHES = ("smoke", "directed", "handshake", "random")
"""What any bare unit must pass."""

_MOST_SEED = 2**31 - 1  # Verilator's. It takes 0 to mean a seed of its own choice.
_WRITTEN = re.compile(r"^(written: to \w+) at .*$(\narray: .*)?", re.MULTILINE)


def simulate(run: Run, *, echo: bool = False) -> Report:
    """Build if need be, and run. Failed tests are in the report; `echo` shows the log as it grows."""
    sources = run.rtl if isinstance(run.rtl, Sources) else read_sources(run.rtl)
    config = sources.config(get_config(run.config))
    if not 1 <= run.seed <= _MOST_SEED:
        raise ValueError(f"the seed must be from 1 to {_MOST_SEED}, not {run.seed}")
    usual, package = (UNIT_BENCHES, unit_benches) if sources.unit else (CORE_BENCHES, benches)
    tests = os.fspath(run.tests) or ",".join(usual)
    choices = choose(tests, package)
    modules = list(dict.fromkeys(choice.module for choice in choices))
    design = toolchain.BARE_UNIT if sources.unit else _design(modules)
    in_verilator = run.simulator == "verilator"
    command = (_verilator if in_verilator else _icarus)(run, design, config, sources)

    folder = (run.folder or _default_folder(run, tests, config, sources)).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    own_files = [f"*/{choice.file.name.replace(' ', '?')}" for choice in choices if choice.file]
    settings = {
        "COCOTB_TEST_FILTER": f"^({'|'.join(choice.pattern for choice in choices)})",
        "COCOTB_RANDOM_SEED": str(run.seed),
        "COCOTB_RESULTS_FILE": str(folder / RESULTS_FILE),
        "COCOTB_MAX_FAILURES": str(int(run.fail_fast)),
        "COCOTB_TRUST_INERTIAL_WRITES": str(int(in_verilator)),
        "COCOTB_REWRITE_ASSERTION_FILES": " ".join(("*/q8mm_tb/*.py", *own_files)),
        "GPI_LOG_LEVEL": "ERROR",  # It warns of each function in exported Verilog.
        "OPENBLAS_NUM_THREADS": "1",
        "Q8MM_CONFIG": config.name,
        "Q8MM_TB_PARAMETERS": json.dumps(
            design.parameters(config, sources, run.gate_clocks and in_verilator)
        ),
        "Q8MM_TB_TURNS": str(sources.unit.turns) if sources.unit else "",
        "Q8MM_TB_REFERENCE": json.dumps([run.reference.arithmetic.name, run.reference.tolerance]),
        "Q8MM_TB_PROBE": "1" if run.probe or run.waves else "",
        "Q8MM_TB_COVERAGE": FUNCTIONAL_FILE if run.coverage else "",
        # For the jobs that a bench saves. Paths are absolute, since it runs in a folder that is emptied.
        "Q8MM_FAILURES": str(failures_folder()),
        "Q8MM_RTL": "" if isinstance(run.rtl, Sources) else users_list(run.rtl),
        "Q8MM_TB_RTL_HASH": sources.hash,
        **run.env,
    }
    env = toolchain.environment(design, modules, folder, settings)
    for choice in choices:
        choice.make_importable(folder)
    if run.folder is None:
        _link_as_last(folder)

    started = time.perf_counter()
    accident = _execute([*command, *run.plusargs], env, folder, run.timeout, echo)
    cases, never_ran = read_cases(folder, accident, choices)
    if not any(case.failure for case in cases):
        for choice in choices:
            if not any(choice.covers(case.name) for case in cases):
                whole_file = choice.file and not choice.test
                raise ValueError(
                    f"{choice.name} holds no test" if whole_file else f"no test is named {choice.name!r}"
                )
    seconds = time.perf_counter() - started
    ran = [case for case in cases if not case.skipped]
    if in_verilator and not run.fail_fast:
        _look_at_the_array(replace(run, rtl=sources), ran)
    formats = folder / FORMATS_FILE
    has, tested = json.loads(formats.read_text()) if formats.exists() else (config.formats, ())
    report = Report(
        run,
        config,
        sources.hash,
        folder,
        tuple(ran),
        seconds,
        skipped=len(cases) - len(ran),
        never_ran=never_ran,
        formats=tuple(has),
        tested_formats=tuple(tested),
    )
    if run.waves and report.failures:
        (folder / FAILURE_FILE).write_text(f"{report.failures[0].failure}\n", encoding="utf-8")
    return report


def _look_at_the_array(run: Run, cases: list[Case]) -> None:
    """Add to the first wrong output whether its sum was wrong, by running that test again with the probe."""
    for index, case in enumerate(cases):
        if not (written := _WRITTEN.search(case.failure or "")):
            continue
        if not written[2]:
            with tempfile.TemporaryDirectory(prefix="q8mm-") as scratch:
                env = {**run.env, "Q8MM_FAILURES": scratch}
                again = replace(run, tests=case.name, probe=True, fail_fast=True, env=env)
                told = simulate(replace(again, folder=Path(scratch, "run"))).cases[0].failure
            seen = _WRITTEN.search(told or "")
            alone = "\narray: not known, since the test does not fail in this way when it runs alone"
            verdict = seen[2] if seen and seen[1] == written[1] else alone
            cases[index] = replace(case, failure=written.string.replace(written[0], written[0] + verdict))
        return


def _verilator(run: Run, design: toolchain.Design, config: Config, sources: Sources) -> list[str]:
    executable = toolchain.build(
        design, config, sources, waves=run.waves, coverage=run.coverage, gate_clocks=run.gate_clocks
    )
    command = [str(executable), f"+verilator+seed+{run.seed}"]
    command += [f"+verilator+rand+reset+{INITIAL_VALUES.index(run.initial)}"]
    return command + (["--trace", "--trace-file", WAVES_FILE] if run.waves else [])


def _icarus(run: Run, design: toolchain.Design, config: Config, sources: Sources) -> list[str]:
    if run.simulator not in SIMULATORS:
        raise ValueError(f"unknown simulator {run.simulator!r}: choose {' or '.join(SIMULATORS)}")
    if run.coverage or run.initial != Run.initial or design is toolchain.UNITS:
        raise ValueError("coverage, chosen initial values and the units bench need Verilator")
    return icarus.build(config, sources, WAVES_FILE if run.waves else None)


def _design(modules: list[str]) -> toolchain.Design:
    if f"{benches.__name__}.units" not in modules:
        return toolchain.CORE
    if len(modules) > 1:
        raise ValueError("the units bench has a top module of its own: run it alone")
    return toolchain.UNITS


def _default_folder(run: Run, tests: str, config: Config, sources: Sources) -> Path:
    label = re.sub(r"\W+", "-", f"{config.name}-{re.sub(r'[^,:]*/(?=[^/,]*[.]py)', '', tests)}")[:60]
    settings = run.waves, run.coverage, run.initial, run.gate_clocks, run.env, run.reference, run.simulator
    return OUTPUT / f"{label}-seed{run.seed}-{digest(config.name, tests, sources.hash, repr(settings))[:6]}"


def _link_as_last(folder: Path) -> None:
    link = folder.with_name(f"{folder.name}.link")
    link.unlink(missing_ok=True)
    link.symlink_to(folder.name)
    link.replace(folder.with_name("last"))


def _execute(command: list[str], env: dict[str, str], folder: Path, timeout: float, echo: bool) -> str | None:
    """Run the simulator, and tell what went wrong with the process, if anything."""
    deadline = time.monotonic() + timeout
    with (
        (folder / LOG_FILE).open("w", buffering=1) as log,
        process_group() as group,
        start(command, group, folder, env) as process,
    ):
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.start()
        try:
            show = Echo()
            for line in process.stdout or ():
                log.write(line)
                if echo:
                    show(line)
            status = process.wait()
        finally:
            watchdog.cancel()
            process.kill()
    if status and time.monotonic() >= deadline:
        return f"the simulation was stopped after {timeout:g} s on the wall clock"
    return f"the simulator ended with status {status}" if status else None
