"""conda-forge environments, installed into the cache on first use from the locks in `locks/`."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from q8mm.errors import ToolError
from q8mm.tools import cache
from q8mm.tools.paths import plain_name, plain_path

LOCKS = Path(__file__).with_name("locks")
GLIBC = "2.28"
_KIND = "conda"
_LIMIT = 8 * cache.GIB  # All the tools of three releases.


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

    file: Path
    channel: str
    packages: tuple[Package, ...]

    @classmethod
    def read(cls, file: Path) -> Self:
        lock = json.loads(file.read_bytes())
        return cls(file, lock["channel"], tuple(Package(**row) for row in lock["packages"]))

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def version(self) -> str:
        """That of the program which gives the environment its name."""
        return next(each.version for each in self.packages if each.name.removesuffix(".cpp") == self.name)

    @property
    def download_size(self) -> str:
        return f"{sum(package.size for package in self.packages) / 1e6:.0f} MB"

    @property
    def identity(self) -> str:
        return cache.digest(*(package.sha256 for package in self.packages))


def names() -> list[str]:
    return sorted(path.stem for path in LOCKS.glob("*.json"))


def read_lock(name: str) -> Lock:
    if name not in names():
        raise ValueError(f"unknown environment {name!r}: choose from {', '.join(names())}")
    return Lock.read(LOCKS / f"{name}.json")


def is_supported() -> bool:
    """Whether the locked packages run on this machine."""
    if sys.platform != "linux" or platform.machine() != "x86_64":
        return False
    library, version = platform.libc_ver()
    return library == "glibc" and [*map(int, version.split("."))] >= [*map(int, GLIBC.split("."))]


def location(name: str) -> Path:
    """Where the environment lies, or will lie, in the cache."""
    return cache.entry_path(_KIND, _key(read_lock(name)))


def environment(name: str, *, thorough: bool = False) -> Path:
    """The prefix of a locked environment, with its programs in `bin/`. The path holds no space.

    `thorough` checks every file of an installed environment, and not only the largest.
    """
    lock = read_lock(name)
    if not is_supported():
        raise ToolError(f"the pinned {name} needs x86-64 Linux with glibc {GLIBC} or newer")
    return plain_path(
        cache.cached(
            _KIND, _key(lock), lambda folder: _install(lock, folder), thorough=thorough, limit=_LIMIT
        )
    )


def _key(lock: Lock) -> str:
    # Installing writes the prefix into scripts and programs, so a cache that has moved needs a new entry.
    place = plain_name(cache.entry_path(_KIND, lock.name))
    return f"{lock.name}-{cache.digest(lock.identity, str(place))[:12]}"


def _install(lock: Lock, folder: Path) -> None:
    print(
        f"q8mm: installing {lock.name} {lock.version} in {folder} (a download of up to {lock.download_size})",
        file=sys.stderr,
        flush=True,
    )
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "q8mm.tools.installer", lock.file, folder],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        errors="replace",
    ) as installer:
        assert installer.stdout is not None
        reason = " ".join(installer.stdout.read().split())
    if installer.returncode:
        reason = reason or f"the installer ended with status {installer.returncode}"
        raise ToolError(
            f"cannot install {lock.name}: {reason}. Finished downloads are kept for the next try. "
            "Q8MM_CONDA_MIRROR names another source, and Q8MM_CACHE another place."
        )
