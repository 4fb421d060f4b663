"""Building the simulator's shared library, once for each RTL, parameter set, toolchain and CPU."""

import logging
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from q8mm.simulator.config import Config
from q8mm.simulator.file_list import QUIET_FLAGS as QUIET_FLAGS
from q8mm.simulator.sources import Sources
from q8mm.simulator.unit import Unit
from q8mm.tools.cache import cached, digest
from q8mm.tools.process import run, usable_cores
from q8mm.tools.progress import progress
from q8mm.tools.verilator import build_folder, cpu_identity, find_verilator

logger = logging.getLogger(__name__)

_LIBRARY = "libq8mm.so"
_HARNESS = Path(__file__).with_name("harness")

# docs/speed.md gives the reason for each of these. Pass them through `Verilator.known`.
LOOP_FLAGS = ("--unroll-count 2", "-fno-slice", "-fno-lift-expr", "--localize-max-size 8", "--output-split 0")
_UNIT_FLAGS = (*LOOP_FLAGS, "-O3", "--x-assign fast", "--x-initial fast")
# A unit often computes straight from its inputs, so there it pays to skip that logic while they stand still.
FAST_FLAGS = (*_UNIT_FLAGS, "-fno-ico-change-detect")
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
    loop, config = "unit.cpp" if sources.unit else "core.cpp", sources.config(config)
    harness, rtl = rtl_arguments(sources, "../harness")
    harness |= {path.name: path.read_bytes() for path in (_HARNESS / loop, *sorted(_HARNESS.glob("*.h")))}
    harness |= {"shape.h": _shape(sources.unit)} if sources.unit else {}
    vector = verilator.known_to_compiler(*VECTOR_CFLAGS)
    arguments = [
        *("--cc", "--exe", "--build", "--assert", "--no-timing", *QUIET_FLAGS),
        *("--top-module", sources.top.name, "--prefix", "Vcore", "--Mdir", "../obj", "-o", _LIBRARY),
        *verilator.known(*(_UNIT_FLAGS if sources.unit else FAST_FLAGS)),
        *(("--trace-fst", "--trace-structs") if trace else ()),
        *(
            "-CFLAGS",
            " ".join((*vector, *_CFLAGS, *cflags, *(verilator.cflags if trace else ()))),
        ),
        *("-LDFLAGS", " ".join((*_LDFLAGS, *cflags, *(verilator.ldflags if trace else ())))),
        *("-MAKEFLAGS", "OPT_FAST=-O3 OPT_SLOW=-O0 VM_PARALLEL_BUILDS=1"),
        *(f"-G{name}={value}" for name, value in sources.parameters(config, gate_clocks=True).items()),
        *rtl,
        f"../harness/{loop}",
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


def rtl_arguments(sources: Sources, folder: str) -> tuple[dict[str, bytes], list[str]]:
    """Files to put in `folder`, and the arguments that give Verilator the RTL in a copy of its sources."""
    arguments = ["--relative-includes", *sources.options, *sources.arguments()]
    if not any(b"$readmem" in content for content in sources.contents.values()):
        return {}, arguments
    rows = (
        f"{{{_literal(os.fsencode(name))}, {_literal(content)}}},\n"
        for name, content in sorted(sources.memory_files.items())
    )
    files = {
        "readmem.cpp": (_HARNESS / "readmem.cpp").read_bytes(),
        "readmem_files.h": "".join(rows).encode(),
    }
    flags = ("-CFLAGS", "-DVL_USER_WARN", "-LDFLAGS", "-Wl,--wrap=fopen")
    return files, [*arguments, *flags, f"{folder}/readmem.cpp"]


def _literal(content: bytes) -> str:
    """As a C++ `string_view`."""
    return '"' + "".join(f"\\x{byte:02x}" for byte in content) + '"sv'


def _shape(unit: Unit) -> bytes:
    """A header, since a flag would make ccache compile Verilator's runtime again for each shape."""
    shape = {"Rows": unit.rows, "Cols": unit.cols, "Turns": unit.turns, "GgmlType": unit.format.ggml_type}
    shape |= {"WeightBytes": unit.format.block_bytes, "ActivationBytes": unit.format.activation.block_bytes}
    return "".join(f"constexpr int64_t k{name} = {value};\n" for name, value in shape.items()).encode()
