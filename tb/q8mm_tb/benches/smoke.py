"""One small job, to show that the tools and the core work at all."""

from q8mm_tb.env.bench import Bench, core_test


@core_test()
def one_job(bench: Bench) -> None:
    bench.check(bench.job(5, 11, 96))
