"""The benches over configurations and seeds."""

import pytest

from q8mm.reference import GGML
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources, users_list
from q8mm_tb.largest import run_largest
from q8mm_tb.regression import HUGE, LONG_MATRIX, QUICK_MATRIX, SMALL, UNGATED, users_matrix
from q8mm_tb.runner import Run, simulate


def cells(matrix, *marks):
    return [
        pytest.param(config, bench, marks=marks) for config, benches in matrix.items() for bench in benches
    ]


OUR_CELLS = cells(QUICK_MATRIX) + cells(LONG_MATRIX, pytest.mark.nightly)


@pytest.mark.parametrize(
    ("config", "bench"), cells(users_matrix(read_sources())) if users_list() else OUR_CELLS
)
def test_bench(config, bench, seed):
    report = simulate(Run(bench, config, seed=seed, gate_clocks=config != UNGATED))
    report.check()
    if users_list() and not report.cases:
        pytest.skip(" ".join(report.gaps()))
    assert report.cases


@pytest.mark.parametrize("config", ["default", pytest.param(HUGE, marks=pytest.mark.nightly)])
def test_largest_jobs(config):
    assert run_largest(get_config(config), None, 1, GGML) >= (1 if users_list() else 20)


@pytest.mark.nightly
def test_many_states_before_reset():
    """Each seed starts from another, and no assertion may mind what it is."""
    for seed in range(1, 21):
        simulate(Run("smoke", SMALL, seed=seed)).check()


@pytest.mark.parametrize("initial", ["zeros", "ones"])
def test_other_initial_values(initial):
    """Random ones seldom make a counter 0, or every flag of a group 1."""
    simulate(Run("smoke", "tiny", initial=initial)).check()
