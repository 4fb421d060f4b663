"""The per-user cache: folders that are keyed by content, built once and checked on use.

An entry is `<cache>/<kind>/<key>/`. Beside it lie its lock and its manifest, which lists the size of each
file. The manifest is written last, so an entry without one is unfinished, whatever it holds.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import platformdirs

from q8mm.errors import Error

logger = logging.getLogger(__name__)

# A warm hit checks this many files, the largest first: all of a build, and the programs of a toolchain.
_QUICK_CHECK_FILES = 200


def cache_dir() -> Path:
    """The cache's folder, which need not exist yet. `Q8MM_CACHE` moves it."""
    chosen = os.environ.get("Q8MM_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("q8mm")


def digest(*parts: bytes | str) -> str:
    """A key that changes with any part, and with where one part ends and the next begins."""
    state = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()[:24]


def cached(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The entry's folder. If it is absent, unfinished or damaged, `build` first fills it, empty and in place.

    One thread or process builds while the others wait.
    """
    folder = entry_path(kind, key)
    if is_whole(folder):
        return folder
    from filelock import FileLock  # Slow to import, and a warm hit has no use for it.

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{key}.lock")):
            if not is_whole(folder):
                _rebuild(folder, build)
    except OSError as error:
        raise Error(f"cannot fill {folder}: {error}. Set Q8MM_CACHE to move the cache.") from error
    return folder


def entry_path(kind: str, key: str) -> Path:
    return cache_dir() / kind / key


def is_whole(folder: Path, *, thorough: bool = False) -> bool:
    """Whether an entry is finished and its files still have their sizes."""
    try:
        with _manifest(folder).open("rb") as manifest:
            count = int(manifest.readline())
            wanted = count if thorough else min(count, _QUICK_CHECK_FILES)
            rows = [line.rstrip(b"\n").split(b" ", 1) for line in islice(manifest, wanted)]
        root = os.fsencode(folder) + b"/"
        sizes_kept = all(os.lstat(root + name).st_size == int(size) for size, name in rows)
        return sizes_kept and len(rows) == wanted and folder.is_dir()
    except (OSError, ValueError):
        return False


def _manifest(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.manifest")


def _rebuild(folder: Path, build: Callable[[Path], None]) -> None:
    _manifest(folder).unlink(missing_ok=True)
    if folder.exists():
        logger.info("rebuilding %s, which is unfinished or damaged", folder)
        shutil.rmtree(folder)
    folder.mkdir()
    try:
        build(folder)
        files = [
            (path.lstat().st_size, os.fsencode(path.relative_to(folder)))
            for path in folder.rglob("*")
            if not path.is_dir() and path.suffix != ".pyc"  # Python rewrites these.
        ]
        rows = [b"%d %s\n" % row for row in sorted(files, reverse=True)]
        _manifest(folder).write_bytes(b"%d\n" % len(rows) + b"".join(rows))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
