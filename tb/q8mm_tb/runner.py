"""The one way to run a bench, for pytest, `q8mm-sim` and make alike."""

import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from q8mm.device.failures import failures_folder
from q8mm.errors import RtlError
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import RtlPath, Sources, read_sources, rtl_option, users_list
from q8mm.tools.cache import digest
from q8mm.tools.process import excerpt
from q8mm_tb import benches, toolchain

OUTPUT = Path("build", "sim")
"""Each run has a folder in here, and `last` links to the latest."""
WAVES_FILE = "waves.fst"
FUNCTIONAL_FILE = "functional.xml"

CORE_BENCHES = ("smoke", "registers", "random", "faults", "directed", "features", "streams", "queue")
"""What any core behind our ports and registers must pass. Tests use only the features that it reports."""

INITIAL_VALUES = ("zeros", "ones", "random")  # In the order of Verilator's codes.

_MOST_SEED = 2**31 - 1  # Verilator's. It takes 0 to mean a seed of its own choice.
_STARTED = re.compile(rf"running {benches.__name__}\.(\S+)")
_ASSERTION = re.compile(r"^.*%(?:Error|Fatal).*$", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    tests: str = ",".join(CORE_BENCHES)
    """Names with commas between: a bench (`directed`), or a test of one (`directed.zero_sizes`)."""
    config: str | Config | None = None
    rtl: RtlPath | Sources = None
    seed: int = 1
    waves: bool = False
    coverage: bool = False
    timeout: float = 900
    """Seconds on the wall clock, not counting the build."""
    fail_fast: bool = False
    initial: str = "random"
    """What registers and RAMs hold before reset: one of `INITIAL_VALUES`."""
    gate_clocks: bool = True
    """False builds the core with `GateClocks = 0`, as for an FPGA."""
    env: Mapping[str, str] = field(default_factory=dict)
    """More variables for the bench to read."""
    plusargs: tuple[str, ...] = ()
    folder: Path | None = None
    """Where the outputs go, in place of a folder under `OUTPUT`. It is emptied first."""


@dataclass(frozen=True)
class Case:
    name: str
    failure: str | None
    skipped: bool = False


@dataclass(frozen=True)
class Report:
    run: Run
    config: Config
    rtl_hash: str
    folder: Path
    cases: tuple[Case, ...]
    wall_seconds: float
    skipped: int = 0
    """Tests of features that the core lacks. They are not among `cases`."""

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.failure is not None]

    @property
    def waves(self) -> Path | None:
        return self.folder / WAVES_FILE if self.run.waves else None

    @property
    def log(self) -> Path:
        return self.folder / "sim.log"

    def replay_command(self, case: Case) -> str:
        beside_python = Path(sys.executable).with_name("q8mm-sim")
        program = os.path.relpath(beside_python) if beside_python.exists() else "q8mm-sim"
        words = [program, "--config", self.config.name, "--test", case.name, "--seed", str(self.run.seed)]
        words += [] if isinstance(self.run.rtl, Sources) else rtl_option(self.run.rtl)
        words += ["--initial", self.run.initial] if self.run.initial != Run.initial else []
        words += [] if self.run.gate_clocks else ["--no-clock-gates"]
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.run.env.items()]
        return " ".join([*settings, shlex.join([*words, "--waves"])])

    def check(self) -> None:
        """Raise `RtlError` unless every test passed."""
        if failures := self.failures:
            told = [f"{c.name}: {c.failure}\nreplay: {self.replay_command(c)}" for c in failures]
            title = f"{len(failures)} of {len(self.cases)} tests failed on {self.config.name}"
            raise RtlError("\n\n".join([f"{title}, RTL {self.rtl_hash} (log: {self.log})", *told]))


def bench_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(benches.__path__)]


def simulate(run: Run, *, echo: bool = False) -> Report:
    """Build if need be, and run. Failed tests are in the report; `echo` shows the log as it grows."""
    config = get_config(run.config)
    sources = run.rtl if isinstance(run.rtl, Sources) else read_sources(run.rtl)
    if not 1 <= run.seed <= _MOST_SEED:
        raise ValueError(f"the seed must be from 1 to {_MOST_SEED}, not {run.seed}")
    names = [name.strip() for name in run.tests.split(",")]
    chosen = list(dict.fromkeys(name.partition(".")[0] for name in names))
    design = _design(chosen)
    executable = toolchain.build(
        design, config, sources, waves=run.waves, coverage=run.coverage, gate_clocks=run.gate_clocks
    )

    folder = (run.folder or _default_folder(run, config, sources)).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    patterns = {name: rf"{re.escape(name)}($|[./])" for name in names}
    settings = {
        "COCOTB_TEST_FILTER": rf"^{benches.__name__}\.({'|'.join(patterns.values())})",
        "COCOTB_RANDOM_SEED": str(run.seed),
        "COCOTB_RESULTS_FILE": str(folder / "results.xml"),
        "COCOTB_MAX_FAILURES": str(int(run.fail_fast)),
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "*/q8mm_tb/*.py",
        "OPENBLAS_NUM_THREADS": "1",
        "Q8MM_CONFIG": config.name,
        "Q8MM_TB_PARAMETERS": json.dumps(design.parameters(config, sources, run.gate_clocks)),
        "Q8MM_TB_COVERAGE": FUNCTIONAL_FILE if run.coverage else "",
        # For the jobs that a bench saves. Paths are absolute, since it runs in a folder that is emptied.
        "Q8MM_FAILURES": str(failures_folder()),
        "Q8MM_RTL": "" if isinstance(run.rtl, Sources) else users_list(run.rtl),
        "Q8MM_TB_RTL_HASH": sources.hash,
        **run.env,
    }
    env = toolchain.environment(design, [f"{benches.__name__}.{name}" for name in chosen], folder, settings)
    command = [str(executable), f"+verilator+seed+{run.seed}", *run.plusargs]
    command += [f"+verilator+rand+reset+{INITIAL_VALUES.index(run.initial)}"]
    command += ["--trace", "--trace-file", WAVES_FILE] if run.waves else []
    if run.folder is None:
        _link_as_last(folder)

    started = time.perf_counter()
    accident = _execute(command, env, folder, run.timeout, echo)
    log = (folder / "sim.log").read_text(errors="replace")
    cases = _read_cases(folder / "results.xml", log, accident, run.tests)
    if not any(case.failure for case in cases):
        for name, pattern in patterns.items():
            if not any(re.match(pattern, case.name) for case in cases):
                raise ValueError(f"no test is named {name!r}")
    ran = tuple(case for case in cases if not case.skipped)
    return Report(
        run, config, sources.hash, folder, ran, time.perf_counter() - started, len(cases) - len(ran)
    )


def _design(chosen: list[str]) -> toolchain.Design:
    known = bench_names()
    for name in chosen:
        if name not in known:
            raise ValueError(f"no bench is named {name!r}: the benches are {', '.join(known)}")
    if "units" in chosen and len(chosen) > 1:
        raise ValueError("the units bench has a top module of its own: run it alone")
    return toolchain.UNITS if "units" in chosen else toolchain.CORE


def _default_folder(run: Run, config: Config, sources: Sources) -> Path:
    label = re.sub(r"\W+", "-", f"{config.name}-{run.tests}")[:60]
    identity = digest(
        config.name,
        run.tests,
        sources.hash,
        repr((run.waves, run.coverage, run.initial, run.gate_clocks, run.env)),
    )
    return OUTPUT / f"{label}-seed{run.seed}-{identity[:6]}"


def _link_as_last(folder: Path) -> None:
    link = folder.with_name(f"{folder.name}.link")
    link.unlink(missing_ok=True)
    link.symlink_to(folder.name)
    link.replace(folder.with_name("last"))


def _execute(command: list[str], env: dict[str, str], folder: Path, timeout: float, echo: bool) -> str | None:
    """Run the simulator, and tell what went wrong with the process, if anything."""
    deadline = time.monotonic() + timeout
    with (
        (folder / "sim.log").open("w", buffering=1) as log,
        subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process,
    ):
        watchdog = threading.Timer(timeout, process.kill)
        watchdog.start()
        try:
            for line in process.stdout or ():
                log.write(line)
                if echo:
                    print(line, end="", flush=True)
            status = process.wait()
        finally:
            watchdog.cancel()
            process.kill()
    if status and time.monotonic() >= deadline:
        return f"the simulation was stopped after {timeout:g} s on the wall clock"
    return f"the simulator ended with status {status}" if status else None


def _read_cases(results: Path, log: str, accident: str | None, tests: str) -> list[Case]:
    """The verdicts come from cocotb's XML, since the exit status is 0 for a test that failed or never ran."""
    assertion = _ASSERTION.search(log)
    try:
        elements = list(ElementTree.parse(results).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        if "No tests were discovered" in log or ("No tests left after filtering" in log and not accident):
            return []
        if started := _STARTED.findall(log):  # It died in this one.
            return [Case(started[-1], assertion[0] if assertion else f"{accident}:\n{excerpt(log)}")]
        return [Case(tests, f"{accident or 'the bench could not start'}:\n{excerpt(log)}")]
    cases = []
    for element in elements:
        name = f"{element.get('classname', '').rpartition('.')[2]}.{element.get('name')}"
        problem = next((child for child in element if child.tag in ("failure", "error")), None)
        if problem is None:
            cases.append(Case(name, None, skipped=element.find("skipped") is not None))
            continue
        message = problem.get("message") or problem.get("error_msg") or problem.text or "failed"
        if assertion and "SimFailure" in ElementTree.tostring(problem, "unicode"):
            return [*cases, Case(name, assertion[0])]  # It ended the simulation: no later test ran.
        cases.append(Case(name, message))
    if accident and not any(case.failure for case in cases):
        cases.append(Case(tests, f"{accident}:\n{excerpt(log)}"))
    return cases
