"""Lint the RTL with Verilator's -Wall, in each named configuration."""

import sys

from q8mm.commands.main import exit_status
from q8mm.simulator.config import CONFIGS
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm.simulator.top import CORE_TOP
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator


def lint() -> int:
    verilator, sources = find_verilator(), read_sources()
    for name, config in CONFIGS.items():
        parameters = (f"-G{key}={value}" for key, value in sources.parameters(config).items())
        flags = ("--lint-only", "-Wall", "--top-module", CORE_TOP, str(shipped_rtl() / "lint.vlt"))
        command = [str(verilator.executable), *flags, *parameters, *sources.arguments()]
        run(command, cwd=sources.root, env=verilator.env, what=f"linting {name}")
        print(f"{name}: no warnings")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status("lint", lint))
