"""One small job with no stalls, to show that the tools and the unit work at all."""

from q8mm_tb.unit.bench import UnitBench, unit_test


@unit_test()
def one_job(bench: UnitBench) -> None:
    bench.check(bench.job(3, 5, 3 * bench.unit.format.block))
