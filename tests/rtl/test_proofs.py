"""The formal proofs, and that they can fail."""

import pytest

from q8mm import RtlError
from q8mm.simulator.sources import read_sources
from q8mm_tb.formal import prove

nightly = pytest.mark.nightly


@pytest.mark.parametrize(
    ("cell", "parameter", "value"),
    [
        ("q8mm_fifo", "Depth", 4),
        ("q8mm_slots", "Slots", 4),
        ("q8mm_bursts", "BusBytes", 8),
        ("q8mm_bursts", "BusBytes", 64),
        ("q8mm_credits", "Most", 32),
        ("q8mm_counters", None, None),
        ("q8mm_words", None, None),
        pytest.param("q8mm_writer", "BusBytes", 8, marks=nightly),
        pytest.param("q8mm_aligner", "BusBytes", 32, marks=nightly),
        pytest.param("q8mm_control", "MostJobs", 3, marks=nightly),
        *(pytest.param("q8mm_fifo", "Depth", depth, marks=nightly) for depth in (2, 8)),
        pytest.param("q8mm_slots", "Slots", 2, marks=nightly),
        *(pytest.param("q8mm_bursts", "BusBytes", size, marks=nightly) for size in (4, 16, 32, 128)),
    ],
)
def test_proof(cell, parameter, value):
    proved = prove(cell, {parameter: value} if parameter else {}, read_sources())
    assert proved.assertions >= 3
    assert proved.covers >= 3


@pytest.mark.parametrize(
    ("cell", "file", "old", "new"),
    [
        ("q8mm_fifo", "cells/q8mm_fifo.sv", "entries[head_q]", "entries[tail_q]"),
        pytest.param(
            "q8mm_slots", "cells/q8mm_slots.sv", "filled_q != freed_q", "reserved_q != freed_q", marks=nightly
        ),
        pytest.param("q8mm_bursts", "q8mm_pkg.sv", "$clog2(PageBytes / bus_bytes)", "7", marks=nightly),
        pytest.param(
            "q8mm_writer", "store/q8mm_writer.sv", "if (valid_q && room)", "if (valid_q)", marks=nightly
        ),
        pytest.param(
            "q8mm_aligner", "load/q8mm_aligner.sv", ") < BusBytes)", ") <= BusBytes)", marks=nightly
        ),
        pytest.param(
            "q8mm_counters",
            "control/q8mm_counters.sv",
            "counts_o[CounterSumStalls] + 1'b1",
            "counts_o[CounterSumStalls] + 2'd2",
            marks=nightly,
        ),
        pytest.param(
            "q8mm_control", "control/q8mm_control.sv", "(read < known)", "(read < Tags)", marks=nightly
        ),
    ],
)
def test_a_broken_cell_is_not_proved(changed_core, cell, file, old, new):
    with pytest.raises(RtlError, match="an assertion fails"):
        prove(cell, {}, read_sources(changed_core(file, old, new)))
