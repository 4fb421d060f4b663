"""Paths that make and shell scripts can take: they split at spaces and give a meaning to `#$:'(` and more."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from q8mm.errors import ToolError
from q8mm.tools.cache import digest


def is_plain(path: Path) -> bool:
    return re.fullmatch(r"[A-Za-z0-9_./+-]+", str(path)) is not None


def plain_name(path: Path) -> Path:
    """What `plain_path` would return. Nothing is created."""
    path = path.absolute()
    return path if is_plain(path) else Path("/tmp", f"q8mm-{os.getuid()}", digest(str(path)))


def plain_path(folder: Path) -> Path:
    """`folder` if make can take its name, or else a link to it that has the same plain name in every run.

    This serves for sources, headers and libraries. Make cannot run *in* the link: see `build_folder`.
    """
    link = plain_name(folder)
    if link != folder.absolute():
        link.parent.mkdir(mode=0o700, exist_ok=True)
        found = link.parent.lstat()
        # Whoever can change the link chooses the compiler that we run.
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            raise ToolError(f"{link.parent} must be a folder that only you can write to: remove it")
        with suppress(FileExistsError):
            link.symlink_to(folder.absolute())
    return link


@contextmanager
def build_folder() -> Iterator[Path]:
    """An empty temporary folder in which make can run. Copy out what you want to keep."""
    usual = Path(tempfile.gettempdir()).resolve()
    with tempfile.TemporaryDirectory(prefix="q8mm-", dir=usual if is_plain(usual) else "/tmp") as folder:
        yield Path(folder)


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Each name is relative to `folder`. Missing folders are made."""
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
