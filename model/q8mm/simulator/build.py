"""Building the simulator's shared library, once for each RTL, parameter set, toolchain and CPU."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from q8mm.errors import BuildError
from q8mm.simulator.config import Config
from q8mm.simulator.file_list import QUIET_FLAGS as QUIET_FLAGS
from q8mm.simulator.parts import SPLIT_FLAGS, join_parts
from q8mm.simulator.sources import Sources
from q8mm.simulator.unit import Unit
from q8mm.tools.cache import cached, digest, find
from q8mm.tools.paths import build_folder, write_files
from q8mm.tools.process import run, usable_cores
from q8mm.tools.progress import progress
from q8mm.tools.verilator import cpu_identity, find_verilator

logger = logging.getLogger(__name__)

_LIBRARY = "libq8mm.so"
_HARNESS = Path(__file__).with_name("harness")

# docs/speed.md gives the reason for each of these. Pass them through `Verilator.known`.
LOOP_FLAGS = ("--unroll-count 2", "-fno-slice", "-fno-lift-expr", "--localize-max-size 8", *SPLIT_FLAGS)
_UNIT_FLAGS = (*LOOP_FLAGS, "-O3", "--x-assign fast", "--x-initial fast")
# A unit often computes straight from its inputs, so there it pays to skip that logic while they stand still.
FAST_FLAGS = (*_UNIT_FLAGS, "--expand-limit 19", "-fno-ico-change-detect")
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
# Only the model's hot files and the cycle loop take these.
_INLINING = ("--param=large-function-growth=1000", "--param=large-stack-frame-growth=100000")
_PLAIN = (
    "-fno-gcse",
    "-fno-gcse-after-reload",
    "--param=sccvn-max-alias-queries-per-access=100",
    "--param=dse-max-alias-queries-per-store=32",
)
_COUNTING = "-fprofile-arcs"
# The counting build runs for a second. It may drop only passes that come after the counters are placed.
_HASTY = "-fno-tree-vectorize -fno-tree-loop-optimize -fno-tree-pre -fno-gcse -fno-gcse-after-reload"
_HASTY += " -fno-schedule-insns2"
_GUIDED = "-fbranch-probabilities -fprofile-partial-training --param=hot-bb-count-fraction=10000000"

Train = Callable[[Path, Path], str]
"""Runs jobs on a library, in a process of its own in a given folder, and gives a digest of the results."""


def build_library(
    config: Config, sources: Sources, *, trace: bool = False, cflags: Sequence[str] = ()
) -> Path:
    """The plain library's path. `trace` lets it write waves, and `cflags` go to compiler and linker alike."""
    return Recipe(config, sources, trace=trace, cflags=cflags).plain()


class Recipe:
    """All that goes into a library. The plain build is quick to make, and the guided one quick to run."""

    def __init__(
        self, config: Config, sources: Sources, *, trace: bool = False, cflags: Sequence[str] = ()
    ) -> None:
        self._verilator = verilator = find_verilator()
        self._sources, self._name = sources, sources.config(config).name
        loop = "unit.cpp" if sources.unit else "core.cpp"
        harness, rtl = rtl_arguments(sources, "../harness")
        harness |= {path.name: path.read_bytes() for path in (_HARNESS / loop, *sorted(_HARNESS.glob("*.h")))}
        self._harness = harness | ({"shape.h": _shape(sources.unit)} if sources.unit else {})
        vector = verilator.known_to_compiler(*VECTOR_CFLAGS)
        parameters = sources.parameters(sources.config(config), gate_clocks=True)
        self._arguments = [
            *("--cc", "--exe", "--assert", "--no-timing", *QUIET_FLAGS),
            *("--top-module", sources.top.name, "--prefix", "Vcore", "--Mdir", "../obj", "-o", _LIBRARY),
            *verilator.known(*(_UNIT_FLAGS if sources.unit else FAST_FLAGS)),
            *(("--trace-fst", "--trace-structs") if trace else ()),
            *("-CFLAGS", " ".join((*vector, *_CFLAGS, *cflags, *(verilator.cflags if trace else ())))),
            *("-LDFLAGS", " ".join((*_LDFLAGS, *cflags, *(verilator.ldflags if trace else ())))),
            *(f"-G{name}={value}" for name, value in parameters.items()),
            *rtl,
            f"../harness/{loop}",
        ]
        self._loop, self._optimise = loop, " ".join(("-O3", *verilator.known_to_compiler(*_INLINING)))
        tools = verilator.identity, cpu_identity(), self._optimise, *_PLAIN
        self.key = digest(sources.hash, *tools, *self._arguments, *self._harness.values())
        self._guided_key = digest(self.key, _COUNTING, _GUIDED)

    def plain(self) -> Path:
        def build(entry: Path) -> None:
            logger.info("building the simulator of %s, RTL %s", self._name, self._sources.hash)
            with progress(f"building the simulator of {self._name}", None), self._verilated() as objects:
                flags = " ".join(self._verilator.known_to_compiler(*_PLAIN))
                shutil.copy(self._make(objects, flags, *join_parts(objects)), entry)

        return cached("simulator", self.key, build) / _LIBRARY

    def guided(self, train: Train) -> Path:
        """Build the model to count its branches, train it, and build it again by those counts."""

        def build(entry: Path) -> None:
            with self._verilated() as objects:
                # In one file with the cycle loop, which can then take the model's regions in.
                parts = join_parts(objects, hot_header="hot.h")

                def make(flags: str, *arguments: str) -> Path:
                    (objects / self._loop).with_suffix(".o").unlink(missing_ok=True)
                    return self._make(objects, f"{flags} -DQ8MM_ONE_FILE", *parts, *arguments)

                train(make(f"{_COUNTING} {_HASTY}", f"LIBS={_COUNTING}"), objects)
                library = make(_GUIDED)
                if train(library, objects) != train(self.plain(), objects):
                    raise BuildError("the guided build and the plain one differ in their bits or cycles")
                shutil.copy(library, entry)

        if not self._verilator.known_to_compiler(_GUIDED):
            raise BuildError(f"a guided build needs g++ 10 or newer, not {self._verilator.cxx}")
        return cached("simulator", self._guided_key, build) / _LIBRARY

    def find_guided(self) -> Path | None:
        entry = find("simulator", self._guided_key)
        return entry and entry / _LIBRARY

    @contextmanager
    def _verilated(self) -> Iterator[Path]:
        """The folder of the model's C++."""
        with build_folder() as folder:
            self._sources.copy_to(folder / "rtl")
            write_files(folder / "harness", self._harness)
            command = [self._verilator.executable, "-j", str(usable_cores()), *self._arguments]
            run(command, cwd=folder / "rtl", env=self._verilator.env, what="building the simulator")
            yield folder / "obj"

    def _make(self, objects: Path, flags: str, *arguments: str) -> Path:
        command = ["make", "-f", "Vcore.mk", f"OPT_FAST={self._optimise} {flags}", *arguments]
        run(command, cwd=objects, env=self._verilator.env, what="building the simulator")
        return objects / _LIBRARY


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
