"""The per-user cache: folders that are keyed by content, built once and checked on use.

An entry is `<cache>/<kind>/<key>/`. Beside it lie its lock and its manifest, which lists the size of each
file. The manifest is written last, so an entry without one is unfinished, whatever it holds.

Each kind has a limit, and a build removes the entries that were used longest ago until their kind fits. A use
touches the manifest and keeps a shared lock on it, so no entry is removed from under a living process.
"""

import errno
import fcntl
import hashlib
import logging
import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import platformdirs

from q8mm.errors import BuildError, ToolError

logger = logging.getLogger(__name__)

Builder = Callable[[Path], None]

GIB = 1 << 30
_LEAST_BYTES = 1 << 20  # An entry counts as this much at least, which bounds their number too.
_MOST_HELD = 128  # Each takes a file descriptor.

# A warm hit checks this many files, the largest first: all of a build, but few of a toolchain's thousands.
_QUICK_CHECK_FILES = 200
_CANNOT_WRITE = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EROFS,
    errno.EACCES,
    errno.EPERM,
}

# The large entries that this process was handed. When a build fails, the rest of their files are checked.
_partly_checked: dict[Path, Builder] = {}
# The entries that this process used last, the latest at the end.
_held: dict[Path, "_Hold"] = {}


def cache_dir() -> Path:
    """The cache's folder, which need not exist yet. `Q8MM_CACHE` moves it."""
    chosen = os.environ.get("Q8MM_CACHE")
    try:
        return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("q8mm")
    except (RuntimeError, OSError) as error:
        raise ToolError(f"Q8MM_CACHE={chosen} names no folder: {error}") from error


def digest(*parts: bytes | str) -> str:
    """A key that changes with any part, and with where one part ends and the next begins."""
    state = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        state.update(len(data).to_bytes(8, "little"))
        state.update(data)
    return state.hexdigest()[:24]


def entry_path(kind: str, key: str) -> Path:
    for name in (kind, key):
        if name in ("", ".", "..") or "/" in name:
            raise ValueError(f"{name!r} cannot name a cache entry")
    return cache_dir() / kind / key


def cached(kind: str, key: str, build: Builder, *, thorough: bool = False, limit: int = GIB) -> Path:
    """The entry's folder. If it is absent, unfinished or damaged, `build` first fills it, empty and in place.

    One thread or process builds while the others wait. `thorough` checks every file of a large entry.
    `limit` is the bytes that all entries of the kind may take, apart from those in use.
    """
    folder = entry_path(kind, key)
    _hold(folder)
    files = _checked_size(folder, thorough)
    if files is None:
        try:
            _fill(folder, build, thorough)
        except BuildError:
            if not _mend_large_entries():
                raise
            _fill(folder, build, thorough)
        _make_room(folder.parent, limit)
    if (files or _checked_size(folder, thorough=False) or 0) > _QUICK_CHECK_FILES:
        _partly_checked[folder] = build
    return folder


def find(kind: str, key: str) -> Path | None:
    """The entry's folder, if it is finished. This neither builds nor waits."""
    folder = entry_path(kind, key)
    _hold(folder)
    return folder if is_whole(folder) else None


def is_whole(folder: Path, *, thorough: bool = False) -> bool:
    """Whether an entry is finished and its files still have their sizes."""
    return _checked_size(folder, thorough) is not None


def _manifest(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.manifest")


def _checked_size(folder: Path, thorough: bool) -> int | None:
    """How many files a whole entry has, or None if it is not whole."""
    try:
        with _manifest(folder).open("rb") as manifest:
            count = int(manifest.readline())
            wanted = count if thorough else min(count, _QUICK_CHECK_FILES)
            rows = [line.rstrip(b"\n").split(b" ", 1) for line in islice(manifest, wanted)]
        root = os.fsencode(folder) + b"/"
        sizes_kept = all(os.lstat(root + name).st_size == int(size) for size, name in rows)
        return count if sizes_kept and len(rows) == wanted and folder.is_dir() else None
    except (OSError, ValueError):
        return None


def _mend_large_entries() -> bool:
    """Rebuild those that are damaged, and tell whether there were any."""
    damaged = [
        (folder, build)
        for folder, build in _partly_checked.copy().items()
        if folder.is_relative_to(cache_dir()) and not is_whole(folder, thorough=True)
    ]
    for folder, build in damaged:
        _fill(folder, build, thorough=True)
    return bool(damaged)


def _lock(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.lock")


class _Hold:
    """A shared lock on a file, for as long as this object lives."""

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)


def _hold(folder: Path) -> None:
    """Mark an entry as in use, if it is there. In a read-only cache there is nothing to keep it from."""
    with suppress(OSError):
        hold = _Hold(_manifest(folder))
        _held.pop(folder, None)
        _held[folder] = hold
        for oldest in list(_held)[:-_MOST_HELD]:
            _held.pop(oldest, None)
        os.utime(_manifest(folder))


def _make_room(kind: Path, limit: int) -> None:
    """Remove what killed builds left, and the oldest entries beyond the limit."""
    entries = []
    for folder in (lock.with_suffix("") for lock in kind.glob("*.lock")):
        try:
            with _manifest(folder).open("rb") as manifest:
                size = sum(int(row.split()[0]) for row in islice(manifest, 1, None))
                entries.append((os.fstat(manifest.fileno()).st_mtime_ns, max(size, _LEAST_BYTES), folder))
        except (OSError, ValueError, IndexError):
            _remove_unless_used(folder)
    total = sum(size for _, size, _ in entries)
    for _, size, folder in sorted(entries):
        if total > limit and _remove_unless_used(folder):
            total -= size


def _remove_unless_used(folder: Path) -> bool:
    from filelock import FileLock

    with suppress(OSError), FileLock(_lock(folder), blocking=False):  # filelock's Timeout is an OSError.
        with suppress(FileNotFoundError), _manifest(folder).open("r+b") as manifest:
            fcntl.flock(manifest, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _manifest(folder).unlink()
        shutil.rmtree(folder, ignore_errors=True)
        _lock(folder).unlink()
        return True
    return False


def _fill(folder: Path, build: Builder, thorough: bool) -> None:
    from filelock import FileLock  # Slow to import, and a warm hit has no use for it.

    locked = False
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(_lock(folder)):
            locked = True
            if not is_whole(folder, thorough=thorough):
                _rebuild(folder, build)
            _hold(folder)
    except OSError as error:
        if locked and error.errno not in _CANNOT_WRITE:
            raise
        raise ToolError(
            f"cannot write to the cache {folder.parents[1]}: {error}. Q8MM_CACHE moves it."
        ) from error


def _rebuild(folder: Path, build: Builder) -> None:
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
