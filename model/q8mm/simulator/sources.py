"""The RTL to simulate or synthesise: a file list, read once, so that what is hashed is what is built."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from q8mm.errors import BuildError
from q8mm.simulator.config import Config
from q8mm.tools.cache import digest

TOP = "q8_0_matmul"

RtlPath = str | os.PathLike[str] | None

_INCLUDE = re.compile(rb'`include\s+"([^"]+)"')
_COMMENT = re.compile(r"(?:^|\s)//.*|/\*[\s\S]*?\*/")


@dataclass(frozen=True)
class Sources:
    """All paths are relative to `root`, the deepest folder that holds every file."""

    root: Path
    files: tuple[str, ...]  # In the order to compile them.
    include_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    contents: Mapping[str, bytes]  # The files, and all that they include.

    @cached_property
    def hash(self) -> str:
        """Names this RTL in reports. It does not depend on where the files lie."""
        contents = (part for item in sorted(self.contents.items()) for part in item)
        return digest(*self.files, *self.include_dirs, *self.defines, *contents)[:12]

    def copy_to(self, folder: Path) -> None:
        for name in self.include_dirs:  # An include may lead through one that holds no file of ours.
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, content in self.contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    def arguments(self) -> list[str]:
        """For Verilator or slang, run in `root` or in a copy."""
        return [*(f"-I{name}" for name in self.include_dirs), *(f"-D{d}" for d in self.defines), *self.files]

    def parameters(self, config: Config, *, gate_clocks: bool = False) -> dict[str, int | str]:
        """Those of the configuration's parameters that this top module has. A user's core may have none.

        Gated clocks make a simulation faster, but an FPGA's clock network has no room for them.
        """
        wanted = config.parameters | {"GateClocks": int(gate_clocks)}
        return {name: value for name, value in wanted.items() if self.has_parameter(name)}

    def has_parameter(self, name: str) -> bool:
        return re.search(rf"\b{name}\s*=", self._top_header) is not None

    @cached_property
    def _top_header(self) -> str:
        header = re.compile(rf"\bmodule\s+{TOP}\b.*?\b(?:input|output)\b", re.DOTALL)
        texts = (_COMMENT.sub("", content.decode(errors="replace")) for content in self.contents.values())
        found = next(filter(None, map(header.search, texts)), None)
        if found is None:
            raise BuildError(f"none of the RTL files under {self.root} holds the module {TOP}")
        return found[0]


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
    """The core in `file_list`, or else in `Q8MM_RTL`, or else our own."""
    path = Path(users_list(file_list) or shipped_rtl() / "q8mm.f")
    if path.suffix in (".sv", ".v"):
        raise BuildError(f"{path} is RTL: name a file list, which holds its path and those of the others")
    try:
        entries = list(_entries(path.resolve(), ()))
        files = [Path(value) for kind, value in entries if kind == "file"]
        include_dirs = [Path(value) for kind, value in entries if kind == "incdir"]
        if not files:
            raise BuildError(f"{path} lists no RTL file")
        contents: dict[Path, bytes] = {}
        for file in files:
            _read_with_includes(file, include_dirs, contents)
    except (OSError, ValueError) as error:
        raise BuildError(f"cannot read the RTL of {path}: {error}") from error
    root = Path(os.path.commonpath([*(file.parent for file in contents), *include_dirs]))
    return Sources(
        root=root,
        files=tuple(str(file.relative_to(root)) for file in files),
        include_dirs=tuple(dict.fromkeys(str(folder.relative_to(root)) for folder in include_dirs)),
        defines=tuple(value for kind, value in entries if kind == "define"),
        contents={str(file.relative_to(root)): content for file, content in contents.items()},
    )


def _entries(path: Path, parents: tuple[Path, ...]) -> Iterator[tuple[str, str]]:
    """What a file list names. Its paths are relative to the list itself."""
    if path in parents:
        raise BuildError(f"{path} includes itself")

    def located(name: str) -> str:
        return os.path.normpath(path.parent / os.path.expandvars(name))

    text = path.read_text(encoding="utf-8-sig", errors="replace")
    words = iter(shlex.split(_COMMENT.sub("", text), comments=True))
    for word in words:
        if word in ("-f", "-F"):
            yield from _entries(Path(located(next(words, ""))), (*parents, path))
        elif word.startswith(("+incdir+", "-I")):
            names = word.split("+")[2:] if word[0] == "+" else [word[2:]]
            yield from (("incdir", located(name)) for name in names if name)
        elif word.startswith(("+define+", "-D")):
            names = word.split("+")[2:] if word[0] == "+" else [word[2:]]
            yield from (("define", name) for name in names if name)
        elif word.startswith(("-", "+")):
            raise BuildError(f"{path}: {word} is not supported; use files, +incdir+, +define+ and -f")
        else:
            yield "file", located(word)


def _read_with_includes(file: Path, include_dirs: list[Path], contents: dict[Path, bytes]) -> None:
    if file in contents:
        return
    contents[file] = file.read_bytes()
    for name in _INCLUDE.findall(contents[file]):
        # A name that is nowhere may be under an `ifdef. If not, the compiler says so.
        for folder in (file.parent, *include_dirs):
            included = Path(os.path.normpath(folder / os.fsdecode(name)))
            if included.is_file():
                if folder not in include_dirs:
                    include_dirs.append(folder)
                _read_with_includes(included, include_dirs, contents)
                break
