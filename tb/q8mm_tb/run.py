"""What to run, and the files that a run leaves."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config
from q8mm.simulator.sources import RtlPath, Sources, rtl_option

OUTPUT = Path("build", "sim")
"""Each run has a folder in here, and `last` links to the latest."""
LOG_FILE = "sim.log"
RESULTS_FILE = "results.xml"
WAVES_FILE = "waves.fst"
FAILURE_FILE = "waves-failure.txt"
"""The first failure, at which a viewer opens the waves."""
FORMATS_FILE = "formats.json"
FUNCTIONAL_FILE = "functional.xml"

PERIOD_NS = 10
"""Of the clock. A step of either simulator is 1 ns."""

SIMULATORS = ("verilator", "icarus")
INITIAL_VALUES = ("zeros", "ones", "random")  # In the order of Verilator's codes.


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
    probe: bool = False
    """Record the array's sums, to tell of a wrong output whether its sum was wrong. Waves imply it."""

    def command(self, test: str, config: Config) -> str:
        """Runs one of its tests again, with waves."""
        beside_python = Path(sys.executable).with_name("q8mm-sim")
        off_the_path = beside_python.exists() and shutil.which("q8mm-sim") != str(beside_python)
        program = os.path.relpath(beside_python) if off_the_path else "q8mm-sim"
        words = [program] if config.is_unit else [program, "--config", config.name]
        words += ["--test", test, "--seed", str(self.seed)]
        words += [] if isinstance(self.rtl, Sources) else rtl_option(self.rtl)
        words += self.reference.options
        words += ["--initial", self.initial] if self.initial != Run.initial else []
        words += [] if self.gate_clocks else ["--no-clock-gates"]
        words += ["--simulator", self.simulator] if self.simulator != Run.simulator else []
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*settings, shlex.join([*words, "--waves"])])
