"""A saved job, under its stalls. `q8mm-sim --replay` runs this bench."""

from q8mm.device import saved
from q8mm.device.job import Job, Output
from q8mm_tb import replay
from q8mm_tb.env import scoreboard
from q8mm_tb.shrink import shrink
from q8mm_tb.unit.bench import UnitBench, unit_test
from q8mm_tb.unit.port import Stalls


@unit_test()
def as_saved(bench: UnitBench) -> None:
    found = replay.given_job()
    bench.check_output(found.job, _execute(bench, found, found.job))


@unit_test()
def shrinking(bench: UnitBench) -> None:
    """If the result is wrong, it leaves a small wrong job in the run's folder."""
    found = replay.given_job()
    actual, reference = _execute(bench, found, found.job), scoreboard.reference()
    if small := shrink(
        found.job, actual, lambda part, _: _execute(bench, found, part), bench.config, reference=reference
    ):
        saved.save(replay.SHRUNK_FILE, small.job, bench.config, reason=small.origin)


def _execute(bench: UnitBench, found: saved.SavedJob, job: Job) -> Output:
    bench.port.reset()
    bench.stalls = Stalls.from_settings(found.bench)
    return bench.execute(job)[0]
