"""The benches over configurations and seeds."""

import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.simulator.sources import read_sources, users_list
from q8mm_tb.env.stimulus import make_job
from q8mm_tb.regression import LONG_MATRIX, QUICK_MATRIX, UNGATED, users_matrix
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


@pytest.mark.parametrize("shape", [(2, 65_537, 32), (65_537, 2, 32), (1, 1, 1 << 20)])
def test_sizes_past_16_bits(shape):
    """On the fast simulator, since cocotb would take minutes."""
    job = make_job(np.random.default_rng(1), *shape)
    with q8mm.Device("tiny") as device:
        assert not len(golden.mismatches(device.run(job.w, job.x).output, job.expected()))


@pytest.mark.parametrize("initial", ["zeros", "ones"])
def test_other_initial_values(initial):
    """Random ones seldom make a counter 0, or every flag of a group 1."""
    simulate(Run("smoke", "tiny", initial=initial)).check()
