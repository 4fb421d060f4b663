"""Running one step of a build, and the cores that there are for it."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from q8mm.errors import BuildError, ToolError

_COMPLAINT = re.compile(
    r"^(\[\d+\] )?%(Error|Warning|Fatal)|\berror\b ?:|undefined reference|No space left", re.IGNORECASE
)
_EXCERPT_LINES = 40
_GRACE_SECONDS = 2
# The leader of a process group. Its input ends when this process does, in whatever way.
_GUARD = f"trap '' TERM; read _; kill -TERM 0; sleep {_GRACE_SECONDS}; kill -KILL 0"

_groups: set[int] = set()
os.register_at_fork(after_in_child=_groups.clear)


def usable_cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run(
    command: Sequence[str | os.PathLike[str]],
    *,
    what: str,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run `command` and return its output, both streams in one. `what` reads like "building the RTL"."""
    with process_group() as group:
        try:
            step = start(command, group, cwd, env)
        except OSError as error:
            raise ToolError(f"{what} failed: {error}") from error
        try:
            log, _ = step.communicate()
        except BaseException:
            # The pipe closes when the last compiler has ended, and only then can their folder be removed.
            os.killpg(group, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                step.communicate(timeout=_GRACE_SECONDS)
            raise
    if step.returncode:
        raise BuildError(f"{what} failed with status {step.returncode}:\n{excerpt(log)}")
    return log


def start(
    command: Sequence[str | os.PathLike[str]], group: int, cwd: Path | None, env: Mapping[str, str] | None
) -> subprocess.Popen[str]:
    """Start `command` in a `process_group`, with no input, and with both output streams in one pipe."""
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        process_group=group,
    )


@contextmanager
def process_group() -> Iterator[int]:
    """For `Popen(process_group=)`. All in it end with the block, or when this process ends or is killed."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as guard:
        _groups.add(guard.pid)
        try:
            yield guard.pid
        finally:
            _groups.discard(guard.pid)
            os.killpg(guard.pid, signal.SIGKILL)


def stop_all() -> None:
    """End the steps that any thread is running."""
    for group in _groups.copy():
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGTERM)


def excerpt(log: str) -> str:
    """The part of a log that tells what went wrong: from the first complaint on, or else its end."""
    lines = log.splitlines()
    first = next((index for index, line in enumerate(lines) if _COMPLAINT.search(line)), None)
    return "\n".join(lines[-_EXCERPT_LINES:] if first is None else lines[first : first + _EXCERPT_LINES])
