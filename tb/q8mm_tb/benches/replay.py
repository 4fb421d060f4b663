"""A saved job, at its addresses and under its stalls. `q8mm-sim --replay` runs this bench."""

import os
from dataclasses import replace

from q8mm.device import saved
from q8mm.device.job import Job, Output
from q8mm_tb import replay
from q8mm_tb.env import scoreboard
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.stimulus import Traffic
from q8mm_tb.shrink import Box, moved, shrink


@core_test()
def as_saved(bench: Bench) -> None:
    found = replay.given_job()
    bench.check_output(found.job, _execute(bench, found))


@core_test()
def shrinking(bench: Bench) -> None:
    """If the result is wrong, it leaves a small wrong job in the run's folder."""
    found = replay.given_job()

    def placed(part: Job, box: Box) -> saved.SavedJob:
        return replace(found, job=part, placement=moved(found.placement, part, box))

    actual = _execute(bench, found)
    if shrunk := shrink(
        found.job,
        actual,
        lambda part, box: _execute(bench, placed(part, box)),
        bench.config,
        reference=scoreboard.reference(),
    ):
        small = placed(shrunk.job, shrunk.box)
        saved.save(
            replay.SHRUNK_FILE, small.job, small.config, placement=small.placement, reason=shrunk.origin
        )


def _execute(bench: Bench, found: saved.SavedJob) -> Output:
    """From reset and with the same stalls each time, so that a part fails alone as it did among others."""
    bench.port.reset()
    bench.port.seed_stalls(int(os.environ["COCOTB_RANDOM_SEED"]))
    bench.set_traffic(Traffic.from_settings(found.bench))
    return bench.execute(found.job, None, **found.placement)[0]
