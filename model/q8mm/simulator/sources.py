"""The RTL to simulate or synthesise. Its files are read once, so that what is hashed is what is built."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from q8mm.errors import BuildError
from q8mm.simulator.config import Config
from q8mm.simulator.file_list import read_list
from q8mm.simulator.top import CORE_TOP, UNIT_TOP, Top
from q8mm.simulator.unit import Unit, read_unit
from q8mm.tools.cache import digest
from q8mm.tools.paths import write_files

RtlPath = str | os.PathLike[str] | None

# Verilator reports the memory files of the top's default parameters. Other values may choose any of these.
_MEMORY_FILE = re.compile(rb'\$readmem[hb]\s*\(\s*"([^"\n]+)"|"([^"\n]+\.(?:hex|v?mem))"')


@dataclass(frozen=True)
class Sources:
    """All paths are relative to `root`, the deepest folder that holds every file."""

    root: Path
    top: Top
    files: tuple[str, ...]  # In the order to compile them.
    include_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    overrides: tuple[str, ...]  # NAME=VALUE, for the parameters that the list itself sets.
    libraries: tuple[str, ...]  # Options that say where to find the other modules.
    options: tuple[str, ...]  # Those for Verilator alone, and its control files.
    contents: Mapping[str, bytes]  # The files, and all that they include or take from a library.
    memory_files: Mapping[str, bytes]  # For $readmemh, by the names that the RTL gives them.

    @cached_property
    def hash(self) -> str:
        """Names this RTL in reports. It does not depend on where the files lie."""
        texts = (*sorted(self.contents.items()), *sorted(self.memory_files.items()))
        settings = (*self.include_dirs, *self.defines, *self.overrides, *self.libraries, *self.options)
        tops = [self.top.name] if self.top.name != CORE_TOP else []
        return digest(*tops, *self.files, *settings, *(part for item in texts for part in item))[:12]

    @cached_property
    def unit(self) -> Unit | None:
        """None for a whole core. It raises if a unit's ports are wrong."""
        return read_unit(self.top) if self.top.name == UNIT_TOP else None

    def copy_to(self, folder: Path) -> None:
        for name in self.include_dirs:  # An include may lead through one that holds no file of ours.
            (folder / name).mkdir(parents=True, exist_ok=True)
        write_files(folder, self.contents)

    def arguments(self) -> list[str]:
        """For slang or Verilator, run in `root` or in a copy. Verilator may also need `options`."""
        return [
            *(f"-I{name}" for name in self.include_dirs),
            *(f"-D{define}" for define in self.defines),
            *(f"-G{override}" for override in self.overrides),
            *self.libraries,
            *self.files,
        ]

    def parameters(
        self, config: Config, *, gate_clocks: bool = False, pack_products: bool = False
    ) -> dict[str, int | str]:
        """Those of the configuration's parameters that the top has, and that its list does not set.

        A user's core may have none, and a unit takes none. Gated clocks make a simulation faster, but an
        FPGA's clock network has no room for them.
        """
        if config.is_unit and not self.unit:
            raise ValueError(f"{config.name} is a bare unit: name its file list, or another configuration")
        wanted = ({} if self.unit else config.parameters) | {"GateClocks": int(gate_clocks)}
        wanted |= {"PackProducts": 1} if pack_products else {}
        free = set(self.top.parameters) - {override.partition("=")[0] for override in self.overrides}
        return {name: value for name, value in wanted.items() if name in free}

    def config(self, wanted: Config) -> Config:
        """The configuration to build and to report. A unit has its own."""
        return self.unit.config(wanted) if self.unit else wanted


def shipped_rtl() -> Path:
    """The folder of our own core: inside the package if it came from a wheel, else in the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "rtl" if (package / "rtl").is_dir() else package.parents[1] / "rtl"


def users_list(file_list: RtlPath = None) -> str:
    """`file_list`, or else `Q8MM_RTL`, as a path that holds in any folder. Empty for our own core."""
    chosen = file_list or os.environ.get("Q8MM_RTL")
    return str(Path(chosen).expanduser().absolute()) if chosen else ""


def rtl_option(file_list: RtlPath = None) -> list[str]:
    """The words that give the same core to another command."""
    return ["--rtl", path] if (path := users_list(file_list)) else []


def read_sources(file_list: RtlPath = None) -> Sources:
    """The core or unit in `file_list`, or else in `Q8MM_RTL`, or else our own core."""
    path = Path(users_list(file_list) or shipped_rtl() / "q8mm.f")
    if path.suffix in (".sv", ".v"):
        raise BuildError(f"{path} is RTL: name a file list, which holds its path and those of the others")
    try:
        reading, contents = read_list(path)
        folders = list(dict.fromkeys(Path(name).parent for name in contents))
        texts = [*contents.values(), *map(os.fsencode, reading.defines)]
        memory_files = _memory_files(reading.memory_files, texts, [path.resolve().parent, *folders])
    except OSError as error:
        raise BuildError(f"cannot read the RTL of {path}: {error}") from error
    root = Path(os.path.commonpath([*folders, *reading.include_dirs]))

    def inside(name: str) -> str:
        return os.path.relpath(name, root)

    controls = [inside(name) for name in reading.files if name.endswith(".vlt")]
    return Sources(
        root=root,
        top=reading.top,
        files=tuple(name for name in dict.fromkeys(map(inside, reading.files)) if name not in controls),
        include_dirs=tuple(dict.fromkeys(map(inside, reading.include_dirs))),
        defines=tuple(reading.defines),
        overrides=tuple(reading.overrides),
        libraries=(
            *(word for name in reading.library_dirs for word in ("-y", inside(name))),
            *(word for name in reading.library_files for word in ("-v", inside(name))),
            *(option for option in reading.options if option.startswith("+libext+")),
        ),
        options=(*(option for option in reading.options if not option.startswith("+libext+")), *controls),
        contents={inside(name): content for name, content in contents.items()},
        memory_files=memory_files,
    )


def _memory_files(names: Collection[str], texts: Collection[bytes], folders: list[Path]) -> dict[str, bytes]:
    """Each is looked for in `folders`, and then in the working folder."""
    if not any(b"$readmem" in text for text in texts):
        return {}
    quoted = (os.fsdecode(b"".join(match)) for text in texts for match in _MEMORY_FILE.findall(text))
    found = {}
    for name in {*names, *quoted}:
        if file := next(filter(os.path.isfile, (folder / name for folder in (*folders, Path.cwd()))), None):
            found[name] = file.read_bytes()
    return found
