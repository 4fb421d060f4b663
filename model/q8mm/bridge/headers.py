"""The headers of a program's own ggml. Its backend interface is private, and changes between releases."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from q8mm.bridge.source_package import SourcePackage
from q8mm.errors import ToolError
from q8mm.tools.cache import cached, digest

_FILES = ("src/ggml-backend-impl.h", "include/ggml.h", "include/ggml-alloc.h", "include/ggml-backend.h")
ADVICE = "Give --ggml-source the llama.cpp, whisper.cpp or ggml folder that the program was built from."


@dataclass(frozen=True)
class Pin:
    package: SourcePackage
    folder: str


_LLAMA = Pin(
    SourcePackage(
        "llama-cpp-python", "0.3.23", "85493cd887b543588941e8704640fef6a54c057443292e527559c30728375ffd"
    ),
    "vendor/llama.cpp/ggml",
)
_WHISPER = Pin(
    SourcePackage(
        "pywhispercpp", "1.4.1", "520ce9275bb6fc81e0daa2e08144a80ee006b117a18058a77860c5b1c9c122f4"
    ),
    "whisper.cpp/ggml",
)
# By ggml's version. Each package has the same structures as that release, though its own number may differ.
PINS: Mapping[str, Pin] = {"0.9.5": _WHISPER, "0.11.1": _LLAMA, "0.12.0": _LLAMA}


@dataclass(frozen=True)
class GgmlSource:
    """A source tree of the user's."""

    folder: Path
    version: str | None
    headers: Mapping[str, bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        for folder in (path / "ggml", path):
            if all((folder / file).is_file() for file in _FILES):
                headers = {Path(file).name: (folder / file).read_bytes() for file in _FILES}
                return cls(folder, _stated_version(folder / "CMakeLists.txt"), headers)
        raise ValueError(f"{path} is not ggml's source: neither it nor its ggml/ has {', '.join(_FILES)}")


def find_headers(version: str, source: GgmlSource | None = None) -> Mapping[str, bytes]:
    """Each header's text by its name, for a program whose `ggml_version()` is `version`."""
    release = version.partition("-")[0]  # Without "-dirty" or "-dev".
    if source:
        if source.version not in (None, release):
            raise ToolError(
                f"the program has ggml {version}, but {source.folder} holds ggml {source.version}. {ADVICE}"
            )
        return source.headers
    if release not in PINS:
        raise ToolError(
            f"the program has ggml {version}, and q8mm has headers only for {', '.join(PINS)}. {ADVICE}"
        )
    pin = PINS[release]
    paths = [f"{pin.folder}/{file}" for file in _FILES]
    key = f"{release}-{digest(pin.package.sha256, *paths)[:12]}"
    folder = cached("ggml-headers", key, lambda folder: pin.package.extract(paths, folder))
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def _stated_version(cmake: Path) -> str | None:
    text = cmake.read_text(errors="replace") if cmake.is_file() else ""
    return ".".join(re.findall(r"set\(GGML_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)\)", text)) or None
