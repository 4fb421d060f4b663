"""Jobs of random shapes under random stalls, with no reset between them."""

from q8mm_tb.env.stimulus import pick
from q8mm_tb.unit.bench import UnitBench, unit_test
from q8mm_tb.unit.port import Stalls

_SHARES = (0.0, 0.0, 0.2, 0.5, 0.8)


@unit_test(case=range(4))
def jobs(bench: UnitBench, case: int) -> None:
    rng, unit = bench.rng, bench.unit
    for _ in range(5):
        bench.stalls = Stalls(pick(rng, _SHARES), pick(rng, _SHARES), bool(rng.random() < 0.3))
        m, n, blocks = rng.integers(1, (3 * unit.cols + 1, 5 * unit.rows + 1, 13)).tolist()
        bench.check(bench.job(m, n, blocks * unit.format.block))
