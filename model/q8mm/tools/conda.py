"""conda-forge environments, installed into the cache on first use from the locks in `locks/`."""

import json
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from q8mm.errors import ToolError
from q8mm.tools import cache
from q8mm.tools.paths import plain_name, plain_path

LOCKS = Path(__file__).with_name("locks")
PLATFORM: Final = "linux-64"
_GLIBC = (2, 28)
_KIND = "conda"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: str
    subdir: str
    extension: str
    noarch_python: bool
    size: int
    sha256: str


@dataclass(frozen=True)
class Lock:
    """The exact packages of one environment."""

    name: str
    channel: str
    packages: tuple[Package, ...]

    @property
    def download_bytes(self) -> int:
        return sum(package.size for package in self.packages)

    @property
    def identity(self) -> str:
        return cache.digest(*(package.sha256 for package in self.packages))

    def version(self, package: str) -> str:
        return next(each.version for each in self.packages if each.name == package)


def names() -> list[str]:
    return sorted(path.stem for path in LOCKS.glob("*.json"))


def read_lock(name: str) -> Lock:
    if name not in names():
        raise ValueError(f"unknown environment {name!r}: choose from {', '.join(names())}")
    lock = json.loads((LOCKS / f"{name}.json").read_bytes())
    return Lock(name, lock["channel"], tuple(Package(**row) for row in lock["packages"]))


def is_supported() -> bool:
    """Whether the locked packages run on this machine."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return False
    library, version = platform.libc_ver()
    return library == "glibc" and tuple(map(int, version.split(".")[:2])) >= _GLIBC


def is_installed(name: str) -> bool:
    """Whether `environment(name)` would return without installing anything."""
    return cache.is_whole(cache.entry_path(_KIND, _key(read_lock(name))))


def environment(name: str) -> Path:
    """The prefix of a locked environment, with its programs in `bin/`. The path holds no space."""
    lock = read_lock(name)
    if not is_supported():
        raise ToolError(f"the pinned {name} needs x86-64 Linux with glibc 2.28 or newer")

    def build(folder: Path) -> None:
        from q8mm.tools.installer import install  # Slow to import.

        install(lock, folder)

    return plain_path(cache.cached(_KIND, _key(lock), build))


def _key(lock: Lock) -> str:
    # Installing writes the prefix into scripts and programs, so a cache that has moved needs a new entry.
    place = plain_name(cache.entry_path(_KIND, lock.name))
    return f"{lock.name}-{cache.digest(lock.identity, str(place))[:12]}"
