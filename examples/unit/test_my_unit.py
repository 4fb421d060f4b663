"""Run these with `pytest`, or with `q8mm-sim --rtl unit.f --test test_my_unit.py`."""

from pathlib import Path

from q8mm_tb.api import Run, simulate, unit_test


@unit_test(blocks=[1, 9])
def takes_a_block_in_every_cycle(bench, blocks):
    counters = bench.check(bench.job(2, 3, 32 * blocks))  # M×N×K, compared with the reference
    assert counters.cycles == 2 * 3 * blocks + 1


def test_the_unit():
    simulate(Run(__file__, rtl=Path(__file__).with_name("unit.f"))).check()
