"""Constrained-random jobs: shapes, formats, scales, addresses, strides and stalls on every channel."""

from q8mm.formats.samples import SCALES
from q8mm.simulator.config import MODES
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.features import FLOATS
from q8mm_tb.env.stimulus import pick, random_places, random_shape, random_traffic

_CYCLES_A_JOB = 1200


@core_test(case=range(11))
def jobs(bench: Bench, case: int) -> None:
    """Two in a row with no reset between, so that the second meets what the first left."""
    rng, formats = bench.rng, bench.config.formats
    for turn in (2 * case, 2 * case + 1):
        bench.set_traffic(random_traffic(rng))
        format = formats[turn % len(formats)]
        shape = random_shape(rng, bench.config, pick(rng, (_CYCLES_A_JOB // 4, _CYCLES_A_JOB)), format)
        job = bench.job(*shape, format, SCALES[turn % len(SCALES)])
        bench.check(job, None, **random_places(rng, job))


@core_test(needs=MODES, case=range(2))
def featured_jobs(bench: Bench, case: int) -> None:
    rng = bench.rng
    for _ in range(6):
        bench.set_traffic(random_traffic(rng))
        wanted = [name for name in MODES if rng.random() < 0.6] + ["bias"] * (rng.random() < 0.3)
        format = "q8_0" if "sparse" in wanted else pick(rng, bench.config.formats)
        m, n, k = random_shape(rng, bench.config, _CYCLES_A_JOB // 4, format)
        if "quantize" in wanted:
            m, n = min(m, 20), -(-n // 32) * 32
        job = bench.featured(bench.job(m, n, k, format), wanted, pick(rng, ("ordinary", *FLOATS)))
        bench.check(job, None, **random_places(rng, job))
