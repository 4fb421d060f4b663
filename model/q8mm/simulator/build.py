"""Building the simulator's shared library, once for each RTL, parameter set, toolchain and CPU."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

from q8mm.simulator.config import Config
from q8mm.simulator.sources import TOP, Sources
from q8mm.tools.cache import cached, digest
from q8mm.tools.process import run, usable_cores
from q8mm.tools.progress import progress
from q8mm.tools.verilator import build_folder, cpu_identity, find_verilator

logger = logging.getLogger(__name__)

_LIBRARY = "libq8mm.so"

# docs/speed.md gives the reason for each of these. Pass them through `Verilator.known`.
LOOP_FLAGS = ("--unroll-count 2", "-fno-slice", "-fno-lift-expr", "--localize-max-size 8", "--output-split 0")
FAST_FLAGS = (*LOOP_FLAGS, "-O3", "--x-assign fast", "--x-initial fast", "-fno-ico-change-detect")
# Lint is for `make lint`. Here it would bury the errors of a failed build.
QUIET_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wno-MULTIDRIVEN")
VECTOR_CFLAGS = ("-march=native", "-mtune=generic", "-fno-thread-jumps")

_CFLAGS = (
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-stack-protector",
    "-DVL_USER_FATAL",
    "-DVL_PRINTF=q8mm_printf",
    "-I../harness",
    "'-DVL_VERILATED_INCLUDE=<messages.h>'",
)
_LDFLAGS = ("-shared", "-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL")


def build_library(
    config: Config, sources: Sources, *, trace: bool = False, cflags: Sequence[str] = ()
) -> Path:
    """The library's path. `trace` lets it write waves, and `cflags` go to compiler and linker alike."""
    verilator = find_verilator()
    harness = {path.name: path.read_bytes() for path in sorted(Path(__file__).with_name("harness").iterdir())}
    vector = verilator.known_to_compiler(*VECTOR_CFLAGS)
    arguments = [
        *("--cc", "--exe", "--build", "--assert", "--no-timing", *QUIET_FLAGS, "--top-module", TOP),
        *("--prefix", "Vcore", "--Mdir", "../obj", "-o", _LIBRARY),
        *verilator.known(*FAST_FLAGS),
        *(("--trace-fst", "--trace-structs") if trace else ()),
        *("-CFLAGS", " ".join((*vector, *_CFLAGS, *cflags, *(verilator.cflags if trace else ())))),
        *("-LDFLAGS", " ".join((*_LDFLAGS, *cflags, *(verilator.ldflags if trace else ())))),
        *("-MAKEFLAGS", "OPT_FAST=-O3 OPT_SLOW=-O0 VM_PARALLEL_BUILDS=1"),
        *(f"-G{name}={value}" for name, value in sources.parameters(config, gate_clocks=True).items()),
        *sources.arguments(),
        "../harness/harness.cpp",
    ]

    def build(entry: Path) -> None:
        logger.info("building the simulator of %s, RTL %s", config.name, sources.hash)
        with progress(f"building the simulator of {config.name}", None), build_folder() as folder:
            sources.copy_to(folder / "rtl")
            (folder / "harness").mkdir()
            for name, content in harness.items():
                (folder / "harness" / name).write_bytes(content)
            command = [verilator.executable, "-j", str(usable_cores()), *arguments]
            run(command, cwd=folder / "rtl", env=verilator.env, what="building the simulator")
            shutil.copy(folder / "obj" / _LIBRARY, entry)

    key = digest(sources.hash, verilator.identity, cpu_identity(), *arguments, *harness.values())
    return cached("simulator", key, build) / _LIBRARY
