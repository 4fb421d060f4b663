"""The one way to run a bench, for pytest, `q8mm-sim` and make alike."""

import json
import os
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
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import RtlPath, Sources, read_sources, rtl_option, users_list
from q8mm.tools.cache import digest
from q8mm.tools.process import excerpt, process_group
from q8mm_tb import benches, icarus, toolchain
from q8mm_tb.selection import Choice, case_name, choose
from q8mm_tb.unit import benches as unit_benches

OUTPUT = Path("build", "sim")
"""Each run has a folder in here, and `last` links to the latest."""
WAVES_FILE = "waves.fst"
FUNCTIONAL_FILE = "functional.xml"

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

SIMULATORS = ("verilator", "icarus")
INITIAL_VALUES = ("zeros", "ones", "random")  # In the order of Verilator's codes.

_MOST_SEED = 2**31 - 1  # Verilator's. It takes 0 to mean a seed of its own choice.
_STARTED = re.compile(r"running (q8mm_.+) \(\d+/\d+\)")
_ASSERTION = re.compile(r"^.*%(?:Error|Fatal).*$", re.MULTILINE)


@dataclass(frozen=True)
class Run:
    tests: str = ""
    """Names with commas between: a bench (`directed`), a test of one (`directed.zero_sizes`), a file of
    tests (`mine.py`), or a test in one (`mine.py:corners`). By default, every bench that applies."""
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
    reference: Reference = GGML
    simulator: str = "verilator"
    """Or `icarus`, which runs the exported Verilog. All state starts as X, and every idle payload is X."""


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
        off_the_path = beside_python.exists() and shutil.which("q8mm-sim") != str(beside_python)
        program = os.path.relpath(beside_python) if off_the_path else "q8mm-sim"
        words = [program] if self.config.is_unit else [program, "--config", self.config.name]
        words += ["--test", case.name, "--seed", str(self.run.seed)]
        words += [] if isinstance(self.run.rtl, Sources) else rtl_option(self.run.rtl)
        words += self.run.reference.options
        words += ["--initial", self.run.initial] if self.run.initial != Run.initial else []
        words += [] if self.run.gate_clocks else ["--no-clock-gates"]
        words += ["--simulator", self.run.simulator] if self.run.simulator != Run.simulator else []
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.run.env.items()]
        return " ".join([*settings, shlex.join([*words, "--waves"])])

    def check(self) -> None:
        """Raise `RtlError` unless every test passed."""
        if failures := self.failures:
            told = [f"{c.name}: {c.failure}\nreplay: {self.replay_command(c)}" for c in failures]
            title = f"{len(failures)} of {len(self.cases)} tests failed on {self.config.name}"
            raise RtlError("\n\n".join([f"{title}, RTL {self.rtl_hash} (log: {self.log})", *told]))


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
        "COCOTB_RESULTS_FILE": str(folder / "results.xml"),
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
    log = (folder / "sim.log").read_text(errors="replace")
    cases = _read_cases(folder / "results.xml", log, accident, choices)
    if not any(case.failure for case in cases):
        for choice in choices:
            if not any(choice.covers(case.name) for case in cases):
                whole_file = choice.file and not choice.test
                raise ValueError(
                    f"{choice.name} holds no test" if whole_file else f"no test is named {choice.name!r}"
                )
    ran = tuple(case for case in cases if not case.skipped)
    return Report(
        run, config, sources.hash, folder, ran, time.perf_counter() - started, len(cases) - len(ran)
    )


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
        (folder / "sim.log").open("w", buffering=1) as log,
        process_group() as group,
        subprocess.Popen(
            command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            process_group=group,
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


def _read_cases(results: Path, log: str, accident: str | None, choices: list[Choice]) -> list[Case]:
    """The verdicts come from cocotb's XML, since the exit status is 0 for a test that failed or never ran."""
    assertion, tests = _ASSERTION.search(log), ",".join(choice.name for choice in choices)
    try:
        elements = list(ElementTree.parse(results).iter("testcase"))
    except (OSError, ElementTree.ParseError):
        if "No tests were discovered" in log or ("No tests left after filtering" in log and not accident):
            return []
        if started := _STARTED.findall(log):  # It died in this one.
            failure = assertion[0] if assertion else f"{accident}:\n{excerpt(log)}"
            return [Case(case_name(started[-1], choices), failure)]
        return [Case(tests, f"{accident or 'the bench could not start'}:\n{excerpt(log)}")]
    cases = []
    for element in elements:
        name = case_name(f"{element.get('classname')}.{element.get('name')}", choices)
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
