"""The float units and the dot product against NumPy."""

import numpy as np
import pytest

from q8mm import RtlError
from q8mm.simulator.sources import read_sources
from q8mm_tb import arithmetic


@pytest.mark.parametrize(("unit", "batches"), [("add", 96), ("scale", 48), ("scale_in_turn", 48)])
def test_float_unit(unit, batches):
    """10^8 cases for the adder, and as many for the scaler's two rounding orders together."""
    assert arithmetic.check_unit(unit, batches, read_sources()) == batches * arithmetic.BATCH


@pytest.mark.parametrize(
    ("unit", "batches", "least"),
    [("add_any", 12, 10**7), ("multiply", 16, 2 * 10**6), ("divide", 16, 2 * 10**6), ("quantize", 16, 10**6)],
)
def test_unit_of_the_fused_stages(unit, batches, least):
    assert arithmetic.check_unit(unit, batches, read_sources()) >= least


def test_dot_product():
    assert arithmetic.check_unit("dot", 4 * arithmetic.KINDS, read_sources()) > 10**5


def test_a_batch_has_every_fp16_scale():
    with np.errstate(all="ignore"):
        _, dw, dx = arithmetic.UNITS["scale"](np.random.default_rng(1), 0).operands
    assert len(np.unique(dw)) == len(np.unique(dx)) == 1 << 16


@pytest.mark.nightly
def test_ties_that_round_up_are_caught(changed_core):
    sources = read_sources(changed_core("arith/q8mm_float_pkg.sv", "(value >> bits & 1)", "1"))
    for unit in ("add", "scale", "scale_in_turn", "add_any", "multiply", "divide", "quantize"):
        with pytest.raises(RtlError, match=rf"{unit} of .* gives"):
            arithmetic.check_unit(unit, arithmetic.KINDS, sources)
