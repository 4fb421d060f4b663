"""Running one step of a build, and the cores that there are for it."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from q8mm.errors import BuildError, ToolError

_COMPLAINT = re.compile(r"^%(Error|Warning)|\berror\b ?:|undefined reference|No space left", re.IGNORECASE)
_EXCERPT_LINES = 40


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
    try:
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
    except OSError as error:
        raise ToolError(f"{what} failed: {error}") from error
    if done.returncode:
        raise BuildError(f"{what} failed with status {done.returncode}:\n{excerpt(done.stdout)}")
    return done.stdout


def excerpt(log: str) -> str:
    """The part of a log that tells what went wrong: from the first complaint on, or else its end."""
    lines = log.splitlines()
    first = next((index for index, line in enumerate(lines) if _COMPLAINT.search(line)), None)
    return "\n".join(lines[-_EXCERPT_LINES:] if first is None else lines[first : first + _EXCERPT_LINES])
