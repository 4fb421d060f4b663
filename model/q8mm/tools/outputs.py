"""The one rule for the files that q8mm writes at a user's request.

An output replaces only an empty file, or an earlier output of its own kind. Its path is checked before the
work starts, and it is written whole or not at all. Missing folders are made, and links are followed.
"""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

OutputPath = str | os.PathLike[str]

_HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class OutputKind:
    name: str
    """As in "a saved job"."""
    wrote: Callable[[Path], bool]
    """Whether this file, which is not empty, is an earlier output of the kind."""
    suffixes: tuple[str, ...] = ()
    """If there are any, the file's name must end in one."""
    mode: int = 0o666
    """The most permissions that the file gets."""

    def check(self, path: OutputPath) -> Path:
        """The path, if it can and may be written. Call this before the work. It changes nothing."""
        path = Path(os.path.expanduser(path))  # noqa: PTH111  # pathlib raises on an unknown ~name.
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            raise ValueError(f"{path} must end in {' or '.join(self.suffixes)}")
        if _is_stream(path):
            return path
        if path.exists():
            if not path.is_file() or (path.stat().st_size and not self.wrote(path)):
                raise FileExistsError(f"{path} exists and is not {self.name}: choose another name")
            if not os.access(path, os.W_OK):
                raise PermissionError(f"cannot write {path}: it is read-only")
        with _naming(path):
            nearest_writable(_target(path).parent)
        return path

    @contextmanager
    def writing(self, path: OutputPath) -> Iterator[Path]:
        """Yields an empty draft of the same name, which becomes `path` unless the block raises."""
        path = self.check(path)
        target, streamed = _target(path), _is_stream(path)
        with _naming(path):
            beside = None if streamed else target.parent
            if beside:
                beside.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".q8mm-", dir=beside) as folder:
                draft = Path(folder, path.name)
                draft.touch(self.mode)
                yield draft
                with draft.open("rb") as content:
                    if streamed:
                        with path.open("ab") as stream:
                            shutil.copyfileobj(content, stream)
                        return
                    os.fsync(content.fileno())
                if self.check(path).exists():  # Checked again, since the block may have taken hours.
                    draft.chmod(target.stat().st_mode & self.mode)
                draft.replace(target)

    def write(self, path: OutputPath, content: str | bytes) -> None:
        with self.writing(path) as draft:
            draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def marked(start: bytes, *marks: bytes) -> Callable[[Path], bool]:
    """For `OutputKind.wrote`: whether a file begins with `start`, and has all `marks` in its first 64 KiB."""

    def wrote(path: Path) -> bool:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        return head.startswith(start) and all(mark in head for mark in marks)

    return wrote


def nearest_writable(folder: Path) -> Path:
    """The folder, or else the one above in which it would be made. It raises if no file can be made there."""
    nearest = next(each for each in (folder, *folder.parents) if each.is_symlink() or each.exists())
    tempfile.TemporaryFile(dir=nearest).close()
    return nearest


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe, a terminal or the like, or this process's own output: these are added to."""
    with suppress(OSError):
        found = path.stat()
        if stat.S_ISFIFO(found.st_mode) or stat.S_ISCHR(found.st_mode):
            return True
        return any(os.path.samestat(found, os.fstat(descriptor)) for descriptor in (1, 2))
    return False


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's errors name the draft or nothing, and the user knows only `path`."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(f"cannot write {path}: {error.strerror}") from error
