"""A unit's latency is stated in its own file alone, and the hazard on a sum is asserted."""

import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.formats.samples import random_tensor
from support.operands import assert_same_bits

CONFIG = "tiny,cols=2,formats=q8_0+q4_1+q4_K+q6_K,features=sums"

# Each unit's output, and the text that states its latency.
UNITS = {
    "dot": ("dot_o", "DotLatency = "),
    "scale": ("term_o", "ScaleLatency = "),
    "add": ("sum_o", "AddLatency = "),
}


def add_stage(changed_core, unit):
    """Put one more register before the unit's output."""
    file, (output, latency) = f"arith/q8mm_{unit}.sv", UNITS[unit]
    changed_core(file, latency, f"{latency}1 + ")
    changed_core(file, f"{output}.of[c][r] <=", "early_q.of[c][r] <=")
    return changed_core(
        file, "\n);\n", f"\n);\n  lanes_t early_q;\n  always_ff @(posedge clk_i) {output} <= early_q;\n"
    )


def check_formats(device):
    """Rounds that are too short, whole and overlong, over several chunks, from +0 and from seeds."""
    rng = np.random.default_rng(1)
    for format in device.config.formats:
        for m, n in (1, 2), (1, 18), (3, 14), (9, 37):
            w = random_tensor(rng, format, (n, 768))
            x = random_tensor(rng, w.spec.activation, (m, 768))
            for sums in None, rng.standard_normal((m, n), np.float32):
                assert_same_bits(device.matmul(w, x, sums=sums).run().output, golden.matmul(w, x, sums))


@pytest.mark.parametrize(
    "units",
    [tuple(UNITS), *(pytest.param((unit,), marks=pytest.mark.nightly) for unit in UNITS)],
    ids="+".join,
)
def test_another_stage_changes_no_bit(changed_core, units):
    for unit in units:
        rtl = add_stage(changed_core, unit)
    with q8mm.Device(CONFIG, rtl=rtl) as device:
        check_formats(device)


def test_rounds_that_are_too_short_fail_an_assertion(changed_core):
    rtl = changed_core("compute/q8mm_accumulate.sv", "SumLatency = 2 + ", "SumLatency = 1 + ")
    with (
        q8mm.Device("tiny", rtl=rtl) as device,
        pytest.raises(q8mm.RtlError, match="read before it was written"),
    ):
        check_formats(device)
