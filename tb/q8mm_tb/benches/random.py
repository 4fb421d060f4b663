"""Constrained-random jobs: shapes, formats, scales, addresses, strides and stalls on every channel."""

from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.stimulus import SCALES, pick, random_place, random_shape, random_traffic

_CYCLES_A_JOB = 1200


@core_test(case=range(10))
def jobs(bench: Bench, case: int) -> None:
    """Two in a row with no reset between, so that the second meets what the first left."""
    rng, formats = bench.rng, bench.config.formats
    for turn in (2 * case, 2 * case + 1):
        bench.set_traffic(random_traffic(rng))
        shape = random_shape(rng, bench.config, pick(rng, (_CYCLES_A_JOB // 4, _CYCLES_A_JOB)))
        job = bench.job(*shape, formats[turn % len(formats)], SCALES[turn % len(SCALES)])
        bench.check(job, w=random_place(rng, 2), x=random_place(rng, 2), y=random_place(rng, 4))
