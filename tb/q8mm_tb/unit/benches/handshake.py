"""Stalls on each side, a receiver that waits for the offer, idle time, and a reset in the middle of a job."""

from q8mm_tb.unit.bench import UnitBench, unit_test
from q8mm_tb.unit.port import Stalls

_STALLS = {
    "blocks": Stalls(blocks=0.6),
    "results": Stalls(results=0.7),
    "both": Stalls(0.4, 0.5),
    "late_ready": Stalls(ready_waits=True),
}


@unit_test(side=list(_STALLS))
def stalls(bench: UnitBench, side: str) -> None:
    """With one block to a sum, results come as fast as they can."""
    unit, bench.stalls = bench.unit, _STALLS[side]
    for blocks in (1, 2, 5):
        bench.check(bench.job(3 * unit.cols, (8 + unit.turns) * unit.rows, blocks * unit.format.block))


@unit_test()
def idle(bench: UnitBench) -> None:
    for _ in range(2):
        bench.port.idle(100)
        bench.check(bench.job(2, 3, 2 * bench.unit.format.block))


@unit_test()
def reset_in_a_job(bench: UnitBench) -> None:
    """Nothing may be left of it: no part of a sum, no Inf or NaN, no result, and no turn."""
    unit = bench.unit
    for turn in range(12):
        job = bench.job(
            2 * unit.cols, 20 * unit.rows, 3 * unit.format.block, "special" if turn % 2 else "ordinary"
        )
        bench.port.set_stalls(_STALLS["results"] if turn % 3 else Stalls(), turn)
        bench.driver.start(job, job.new_output())
        bench.port.wait(int(bench.rng.integers(1, 40)))
        bench.port.reset()
        bench.check(bench.job(unit.cols, 2 * unit.rows, 2 * unit.format.block))
