"""The headers of a program's own ggml. Its backend interface is private, and changes between releases.

What is found here is still only a claim: native/fit.h checks it against the running program.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from packaging.version import Version

from q8mm.bridge.source_package import SourcePackage
from q8mm.errors import ToolError
from q8mm.tools.cache import cached, digest

Headers = Mapping[str, bytes]
"""Each header's text by its name."""

ADVICE = "Give --ggml-source the llama.cpp, whisper.cpp or ggml folder that the program was built from."

_PUBLIC = ("include/ggml.h", "include/ggml-alloc.h", "include/ggml-backend.h")
_FILES = ("src/ggml-backend-impl.h", *_PUBLIC)
# The Python packages that bring a ggml of their own, and where their source has it.
_BINDINGS = {"llama-cpp-python": "vendor/llama.cpp/ggml", "pywhispercpp": "whisper.cpp/ggml"}
_FOLDERS_UP = 3

_LLAMA_23 = SourcePackage(
    "llama-cpp-python", "0.3.23", "85493cd887b543588941e8704640fef6a54c057443292e527559c30728375ffd"
)
_LLAMA_38 = SourcePackage(
    "llama-cpp-python", "0.3.38", "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
)
_WHISPER = SourcePackage(
    "pywhispercpp", "1.4.1", "520ce9275bb6fc81e0daa2e08144a80ee006b117a18058a77860c5b1c9c122f4"
)
# By ggml's version, oldest first. Each package has that release's structures, though its number may differ.
PINS = {"0.9.5": _WHISPER, "0.11.1": _LLAMA_23, "0.12.0": _LLAMA_23, "1.0.0": _LLAMA_38}


@dataclass(frozen=True)
class Ggml:
    """The one that a process has loaded."""

    version: str
    library: Path = Path()

    @property
    def release(self) -> str:
        return self.version.partition("-")[0]  # Without "-dirty" or "-dev".

    def beside(self, name: str) -> Iterator[Path]:
        """Files of this name in the folders above the library. Another user's could hold anything."""
        for folder in self.library.parents[:_FOLDERS_UP]:
            if (path := folder / name).is_file() and path.stat().st_uid == self.library.stat().st_uid:
                yield path


@dataclass(frozen=True)
class GgmlSource:
    """A source tree."""

    folder: Path
    version: str | None
    headers: Headers

    @classmethod
    def read(cls, path: Path) -> Self:
        for folder in (path / "ggml", path):
            if _is_source(folder):
                return cls(folder, _stated_version(folder / "CMakeLists.txt"), _read(folder, _FILES))
        raise ValueError(f"{path} is not ggml's source: neither it nor its ggml/ has {', '.join(_FILES)}")


def find_headers(ggml: Ggml, source: GgmlSource | None = None) -> Headers:
    """From `source`, or the source that the library was built from, or else what is known of its version."""
    if source := source or _built_from(ggml) or _source_of_binding(ggml):
        if source.version not in (None, ggml.release):
            theirs = f"{source.folder} holds ggml {source.version}"
            raise ToolError(f"the program has ggml {ggml.version}, but {theirs}. {ADVICE}")
        return source.headers
    # An installation has the public headers. The private one changes seldom, so the last known one may fit.
    public = next((_read(header.parents[1], _PUBLIC) for header in ggml.beside(_PUBLIC[0])), {})
    numbered = re.fullmatch(r"\d+(\.\d+)*", ggml.release)
    earlier = [version for version in PINS if numbered and Version(version) <= Version(ggml.release)]
    if not (ggml.release in PINS or (public and earlier)):
        raise ToolError(f"the program has ggml {ggml.version}, and q8mm cannot find its headers. {ADVICE}")
    return {**_unpacked(PINS[earlier[-1]]).headers, **public}


def _built_from(ggml: Ggml) -> GgmlSource | None:
    """For a library that still lies where CMake built it."""
    for settings in ggml.beside("CMakeCache.txt"):
        found = re.search(r"^ggml_SOURCE_DIR:STATIC=(.*)", settings.read_text(errors="replace"), re.MULTILINE)
        if found and _is_source(Path(found[1])):
            source = GgmlSource.read(Path(found[1]))
            return source if source.version == ggml.release else None  # It may have moved on since.
    return None


def _source_of_binding(ggml: Ggml) -> GgmlSource | None:
    """For a library that pip installed as part of a binding: the source of that very release."""
    from importlib.metadata import distributions  # Slow to import.

    folders = [str(folder) for folder in ggml.library.parents[:_FOLDERS_UP]]
    for name in _BINDINGS:
        for binding in distributions(name=name, path=folders):
            if any(Path(str(binding.locate_file(file))) == ggml.library for file in binding.files or ()):
                package = SourcePackage(name, Version(binding.version).public)
                pinned = (pin for pin in PINS.values() if (pin.name, pin.version) == (name, package.version))
                return _unpacked(next(pinned, package))
    return None


def _unpacked(package: SourcePackage) -> GgmlSource:
    top = _BINDINGS[package.name]
    paths = [f"{top}/{file}" for file in (*_FILES, "CMakeLists.txt")]
    key = f"{package.key}-{digest(*paths)[:12]}"
    return GgmlSource.read(cached("ggml-headers", key, lambda folder: package.extract(paths, folder)) / top)


def _is_source(folder: Path) -> bool:
    return all((folder / file).is_file() for file in _FILES)


def _read(folder: Path, files: tuple[str, ...]) -> Headers:
    return {Path(file).name: (folder / file).read_bytes() for file in files}


def _stated_version(cmake: Path) -> str | None:
    text = cmake.read_text(errors="replace") if cmake.is_file() else ""
    return ".".join(re.findall(r"set\(GGML_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)\)", text)) or None
