"""Keeping the jobs that fail, and telling how to run them again."""

import logging
import os
import secrets
import shlex
import time
from pathlib import Path
from typing import Protocol, Unpack

import platformdirs

from q8mm.device.job import Job
from q8mm.device.saved import SUFFIX, Details, JobPath, save
from q8mm.simulator.config import Config
from q8mm.simulator.sources import RtlPath, rtl_option

logger = logging.getLogger(__name__)


def failures_folder() -> Path:
    """`Q8MM_FAILURES`, or else the user's state folder. It is no cache: nothing here is ever removed."""
    chosen = os.environ.get("Q8MM_FAILURES")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_state_path("q8mm") / "failures"
    )


def save_failure(job: Job, config: Config, **details: Unpack[Details]) -> Path | None:
    """Save under a new name. If that cannot be done it logs why and gives None, so as to hide no error."""
    m, n, k = job.shape
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{m}x{n}x{k}-{secrets.token_hex(4)}{SUFFIX}"
    try:
        folder = failures_folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return save(folder / name, job, config, **details)
    except Exception as error:
        logger.warning("the failed job could not be saved (Q8MM_FAILURES chooses the folder): %s", error)
        return None


class ComparedWith(Protocol):
    """A `Reference`, whose package builds on this one."""

    @property
    def options(self) -> list[str]: ...


def replay_command(
    path: JobPath, rtl: RtlPath = None, *, shrink: bool = False, reference: ComparedWith | None = None
) -> str:
    """The file holds the configuration and the seed, but never names code to run: the command does."""
    code = *rtl_option(rtl), *(reference.options if reference else ())
    return shlex.join(("q8mm-sim", "--replay", os.fspath(path), *code, *["--shrink"] * shrink, "--waves"))


def keep(
    job: Job,
    config: Config,
    *,
    rtl: RtlPath = None,
    shrink: bool = False,
    reference: ComparedWith | None = None,
    **details: Unpack[Details],
) -> str:
    """Save a failed job, and return the line that ends its error message."""
    path = save_failure(job, config, **details)
    return (
        f"The job is saved. Replay it: {replay_command(path, rtl, shrink=shrink, reference=reference)}"
        if path
        else "The job could not be saved."
    )
