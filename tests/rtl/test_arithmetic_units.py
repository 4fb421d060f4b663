"""The float units and the dot product against NumPy."""

import numpy as np
import pytest

from q8mm import RtlError
from q8mm.simulator.sources import read_sources
from q8mm_tb import arithmetic

SCALERS = [unit for unit in arithmetic.UNITS if unit.startswith("scale")]


@pytest.mark.parametrize(("unit", "batches"), [("add", 96), *((unit, 16) for unit in SCALERS)])
def test_float_unit(unit, batches):
    """10^8 cases for the adder, and as many for the scaler's builds and terms together."""
    assert arithmetic.check_unit(unit, batches, read_sources()) == batches * arithmetic.BATCH


@pytest.mark.parametrize(
    ("unit", "batches", "least"),
    [("add_any", 12, 10**7), ("multiply", 16, 2 * 10**6), ("divide", 16, 2 * 10**6), ("quantize", 16, 10**6)],
)
def test_unit_of_the_fused_stages(unit, batches, least):
    assert arithmetic.check_unit(unit, batches, read_sources()) >= least


@pytest.mark.parametrize("unit", ["dot", "dot_packed", "dot_wide"])
def test_dot_product(unit):
    assert arithmetic.check_unit(unit, 4 * arithmetic.KINDS, read_sources()) > 10**5


def test_a_batch_has_every_fp16_scale():
    with np.errstate(all="ignore"):
        _, dw, dx = arithmetic.UNITS["scale"](np.random.default_rng(1), 0).operands
    assert len(np.unique(dw)) == len(np.unique(dx)) == 1 << 16


@pytest.mark.nightly
def test_ties_that_round_up_are_caught(changed_core):
    changed_core("arith/q8mm_ieee_pkg.sv", "|| kept[0]", "|| 1'b1")  # The fused stages round by this one.
    sources = read_sources(changed_core("arith/q8mm_float_pkg.sv", "(value & unit) != 0 ? 1 : 0", "1"))
    for unit in ("add", *SCALERS, "add_any", "multiply", "divide", "quantize"):
        with pytest.raises(RtlError, match=rf"{unit} of .* gives"):
            arithmetic.check_unit(unit, arithmetic.KINDS, sources)
