"""What must hold after every job."""

import functools
import json
import os
from asyncio import CancelledError
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path

from q8mm.debug.mismatch import Origin, describe, explain
from q8mm.device.driver import Counters, Matrix
from q8mm.device.failures import keep
from q8mm.device.job import Job, Output
from q8mm.errors import RtlError
from q8mm.reference import Reference
from q8mm.simulator.config import Config
from q8mm_tb.env.store import Store
from q8mm_tb.run import FORMATS_FILE

_FORMATS_PATH = Path(FORMATS_FILE).absolute()
_tested_formats: set[str] = set()


@functools.cache
def reference() -> Reference:
    """As `q8mm-sim --reference` and `--tolerance` chose it."""
    return Reference(*json.loads(os.environ["Q8MM_TB_REFERENCE"]))


def note_formats(config: Config, *tested: str) -> None:
    """Leave for the report what the RTL takes and what has been tested, as the run may end at any time."""
    if not tested or not _tested_formats.issuperset(tested):
        _tested_formats.update(tested)
        _FORMATS_PATH.write_text(json.dumps([config.formats, sorted(_tested_formats)]))


def check_output(job: Job, y: Output, config: Config, origin: Origin | None = None) -> None:
    if job.macs:
        note_formats(config, job.w.format)
    if difference := explain(job, y, config, reference(), origin):
        raise RtlError(difference)


def check_written(store: Store) -> None:
    if (address := store.first_unwritten()) is not None:
        raise RtlError(f"the job is done, but the output byte at {address:#x} has not been written")


def check_counters(counters: Counters, transfers: Counter[str]) -> None:
    if counters.cycles != sum(astuple(counters)[1:6]):
        raise RtlError(f"the counters do not account for every cycle: {counters}")
    if (counters.read_beats, counters.write_beats) != (transfers["r"], transfers["w"]):
        raise RtlError(f"the bus saw {transfers['r']} beats read and {transfers['w']} written: {counters}")


@contextmanager
def saved_on_failure(
    job: Job,
    config: Config,
    settings: Mapping[str, str | float],
    placement: Callable[[], Mapping[str, Matrix]],
) -> Iterator[None]:
    """Under `q8mm-sim --save`, a job that passes is saved too."""

    def saved(reason: str) -> str:
        return keep(
            job,
            config,
            reference=reference(),
            rtl_hash=os.environ.get("Q8MM_TB_RTL_HASH"),
            placement=placement(),
            seed=int(os.environ["COCOTB_RANDOM_SEED"]),
            bench=settings,
            reason=reason,
        )

    try:
        yield
    except RtlError as error:
        raise RtlError(f"{describe(job)}: {error}\n{saved(str(error))}") from None
    except CancelledError:  # As by an assertion in the RTL.
        print(saved("the simulation ended during this job"), flush=True)
        raise
    if os.environ.get("Q8MM_TB_SAVE_ALL"):
        print(saved(""), flush=True)
