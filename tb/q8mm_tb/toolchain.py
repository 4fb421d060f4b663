"""cocotb-test's commands and environment, and the builds that they make, kept in the cache."""

import logging
import os
import shutil
import signal
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from q8mm.errors import ToolError
from q8mm.simulator.build import LOOP_FLAGS, QUIET_FLAGS, rtl_arguments
from q8mm.simulator.config import Config
from q8mm.simulator.parts import join_parts
from q8mm.simulator.sources import Sources
from q8mm.simulator.top import CORE_TOP, UNIT_TOP
from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder, plain_path, write_files
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator

logger = logging.getLogger(__name__)

_ONE_AT_A_TIME = threading.Lock()  # cocotb-test reads and changes the state of the process.


@dataclass(frozen=True)
class Design:
    """A top module, and the files of hdl/ that it needs beside the RTL."""

    top: str
    files: tuple[str, ...]

    def parameters(self, config: Config, sources: Sources, gate_clocks: bool = True) -> dict[str, int | str]:
        if self.top == sources.top.name:
            return sources.parameters(config, gate_clocks=gate_clocks)
        return {"BusBytes": config.bus_bytes}


CORE = Design(CORE_TOP, ("q8mm_handshake_check.sv", "q8mm_axi_check.sv"))
BARE_UNIT = Design(UNIT_TOP, ())
UNITS = Design("q8mm_units", ("q8mm_handshake_check.sv", "q8mm_units.sv"))


def read_hdl(*names: str) -> dict[str, bytes]:
    return {name: Path(__file__).with_name("hdl").joinpath(name).read_bytes() for name in names}


@contextmanager
def staged(sources: Sources, hdl: Mapping[str, bytes]) -> Iterator[Path]:
    """A folder to build in, with rtl/ and hdl/. Relative paths keep messages short and let ccache hit."""
    with build_folder() as folder:
        sources.copy_to(folder / "rtl")
        write_files(folder / "hdl", hdl)
        yield folder


def build(
    design: Design, config: Config, sources: Sources, *, waves: bool, coverage: bool, gate_clocks: bool = True
) -> Path:
    """The simulator's executable, with live assertions and random initial values."""
    verilator = find_verilator()
    hdl, rtl = rtl_arguments(sources, "../hdl")
    hdl |= read_hdl("public.vlt", *design.files)
    arguments = [
        *("--no-public-flat-rw", "--assert", "--no-timing", "--x-assign", "unique", "--x-initial", "unique"),
        *("--timescale-override", "1ns/1ns"),  # Times are in ns, whatever a user's files declare.
        *(*verilator.known(*LOOP_FLAGS), *QUIET_FLAGS),
        *(("--coverage-line", "--coverage-toggle") if coverage else ()),
        *(f"-G{name}={value}" for name, value in design.parameters(config, sources, gate_clocks).items()),
        *(word for flag in verilator.cflags for word in ("-CFLAGS", flag)),
        *(word for flag in verilator.ldflags for word in ("-LDFLAGS", flag)),
        "-DQ8MM_BENCH",  # For the assertions that would slow the fast simulator.
        *("../hdl/public.vlt", *rtl, *(f"../hdl/{name}" for name in design.files)),
    ]
    # Python takes most of a run's time, so optimising the model further would not repay its build.
    make_args = ["OPT_FAST=-O1", "OPT_GLOBAL=-O1"]
    libraries = _cocotb_libraries()

    def fill(entry: Path) -> None:
        logger.info("building the bench of %s for %s, RTL %s", design.top, config.name, sources.hash)
        with staged(sources, hdl) as folder:
            with _ONE_AT_A_TIME, _replaced("PATH", verilator.env["PATH"]):
                simulator = _simulator(
                    toplevel=design.top,
                    module="",
                    sim_build=folder / "obj",
                    compile_args=arguments,
                    make_args=make_args,
                    waves=waves,
                    compile_only=True,
                )
                simulator.lib_dir = libraries
                verilate, make = simulator.build_command()
            # Make cannot take the path of cocotb's main program if it has a space.
            shutil.copy(verilate[-1], folder / "hdl" / "main.cpp")
            step = partial(run, cwd=folder / "rtl", env=verilator.env, what="building the bench")
            step([verilator.executable, *verilate[2:-1], "../hdl/main.cpp"])
            step([*make, *join_parts(folder / "obj")])
            shutil.copy(folder / "obj" / design.top, entry)

    tools = verilator.identity, version("cocotb"), str(libraries)
    key = digest(sources.hash, *tools, design.top, str(waves), *arguments, *make_args, *hdl.values())
    return cached("bench", key, fill) / design.top


def environment(
    design: Design, modules: list[str], folder: Path, chosen: Mapping[str, str]
) -> dict[str, str]:
    """What the executable needs to start cocotb. Nothing in the user's environment overrides `chosen`."""
    import find_libpython

    if find_libpython.find_libpython() is None:
        raise ToolError("cocotb needs Python's shared library: install libpython, or use another Python")
    with _ONE_AT_A_TIME:
        simulator = _simulator(
            toplevel=design.top, module=",".join(modules), sim_build=folder, python_search=["."], waves=False
        )
        simulator.set_env()
    selecting = ("COCOTB_TESTCASE", "COCOTB_LIST_TESTS", "TESTCASE", "MODULE", "COVERAGE")
    return {name: value for name, value in simulator.env.items() if name not in selecting} | dict(chosen)


def _cocotb_libraries() -> Path:
    try:
        import cocotb
    except ImportError as error:
        raise ToolError("the benches need cocotb: pip install 'q8mm[tb]'") from error
    return plain_path(Path(cocotb.__file__).with_name("libs"))


@contextmanager
def _replaced(name: str, value: str) -> Iterator[None]:
    """Only if it is set. Other threads start programs meanwhile, so no variable may come or go."""
    old = {name: os.environ[name]} if name in os.environ else {}
    os.environ.update(dict.fromkeys(old, value))
    try:
        yield
    finally:
        os.environ.update(old)


def _simulator(**options: Any) -> Any:
    """cocotb-test's Verilator, without its signal handlers and warning filters."""
    with warnings.catch_warnings(), _replaced("WAVES", "0"):  # It reads that, whatever it is told.
        warnings.simplefilter("ignore", DeprecationWarning)
        from cocotb_test.simulator import Verilator

        simulator = Verilator(**options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, simulator.old_sigint_h)
        signal.signal(signal.SIGTERM, simulator.old_sigterm_h)
    return simulator
