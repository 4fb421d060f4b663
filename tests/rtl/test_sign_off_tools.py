"""The mutant generator and the coverage merge, on small inputs."""

import re
from dataclasses import replace

import pytest

from q8mm.simulator.sources import read_sources
from q8mm_tb.coverage.page import publish
from q8mm_tb.coverage.points import Point, Score, Waiver, read_points, read_waivers, waive
from q8mm_tb.mutation.equivalence import is_equivalent
from q8mm_tb.mutation.schemata import plant, sample
from q8mm_tb.mutation.sites import find_mutants

MODULE = """module m (input logic clk, input logic [3:0] a, b, output logic [3:0] q);
  function automatic int width(int n); return n + 1; endfunction
  localparam int W = width(2) - 1;
  always_ff @(posedge clk) begin
    if (a == b) q <= a + b[W-1:0];
    if (a > 8) $error("<too large>");
  end
endmodule
"""


def sources_of(text):
    return replace(read_sources(), files=("m.sv",), contents={"m.sv": text.encode()})


def test_mutants_leave_constants_and_checks_alone_and_are_named_by_text():
    keys = [mutant.key for mutant in find_mutants(sources_of(MODULE))]
    assert keys == [
        "m.sv: a == b: negated",
        "m.sv: a == b: == to !=",
        "m.sv: a == b: left in 3 bits",
        "m.sv: a == b: right in 3 bits",
        "m.sv: q <= a + b[W-1:0];: dropped",
        "m.sv: a + b[W-1:0]: + to -",
        "m.sv: a + b[W-1:0]: left in 3 bits",
        "m.sv: a + b[W-1:0]: no carry into bit 3",
    ]
    assert [mutant.key for mutant in find_mutants(sources_of(f"// ×\n\n{MODULE}"))] == keys


def test_enables_are_widened_and_signals_taken_from_the_next_stage():
    stages = """module m (input logic clk, valid, ready, input logic [1:0] a, output logic [1:0] y, n);
  logic [1:0] a_q;
  always_ff @(posedge clk) begin
    if (valid) a_q <= a;
    if (valid && ready) y <= ~a_q;
    if (valid) n <= n ^ a;
  end
endmodule
"""
    kinds = "widened_enable", "dropped_enable", "neighbouring_stage"
    assert [mutant.key for mutant in find_mutants(sources_of(stages)) if mutant.kind in kinds] == [
        "m.sv: valid && ready: always",
        "m.sv: valid && ready: without its last term",
        "m.sv: valid && ready: without its first term",
        "m.sv: ~a_q: from a",
        "m.sv: valid: always",
        "m.sv: n ^ a: from a_q",
    ]


def test_an_edit_of_one_file_leaves_the_rest_of_the_draw_alone():
    mutants = find_mutants(read_sources())
    edited = [mutant for mutant in mutants if mutant.file != mutants[-1].file or mutant.kind == "negation"]
    before, after = (
        [mutant for mutant in sample(each, 120, seed=1) if mutant.file != mutants[-1].file]
        for each in (mutants, edited)
    )
    assert before == after


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("name", "equivalent"),
    [("q8mm_combine.sv: leaving: always", True), ("q8mm_credits.sv: left_q + 1'b1: left in 4 bits", False)],
)
def test_yosys_tells_an_equivalent_mutant_from_another(name, equivalent):
    sources = read_sources()
    [mutant] = (each for each in find_mutants(sources) if each.key.endswith(name))
    assert is_equivalent(sources, mutant) == equivalent


def test_a_waiver_of_toggles_names_signals_and_bits():
    waiver = Waiver(["toggle"], "too wide", bits={"rows": "0, 5-9", r"m\.valid": ""})
    names = {
        "pass_q.rows[5]:0->1": True,
        "tile_rows_q[0]:1->0": True,
        "valid_o:0->1": True,
        "pass_q.rows[4]:0->1": False,
        "arrows[5]:0->1": False,
        "fault.valid:0->1": False,
    }
    points = waive([Point("toggle", "m.sv", 1, 0, name) for name in names], [waiver], sources_of(MODULE))
    assert {point.name: bool(point.waiver) for point in points} == names


def test_mutants_nest_and_lines_keep_their_numbers(tmp_path):
    sources = sources_of(MODULE)
    planted = plant(sources, find_mutants(sources)[4:6]).contents["m.sv"].decode()
    assert planted.replace("q8mm_mutant_pkg::", "").splitlines()[4].strip() == (
        "if (a == b) begin if (chosen != 1) q <= (chosen == 2 ? ((a) - (b[W-1:0])) : (a + b[W-1:0])); end"
    )


def test_the_sample_reaches_every_module():
    sources = read_sources()
    mutants = find_mutants(sources)
    drawn = sample(mutants, 120, seed=1)
    assert len({mutant.key for mutant in drawn}) == 120
    assert drawn != sample(mutants, 120, seed=2)
    modules = {
        file for file in sources.files if re.search(rb"^module ", sources.contents[file], re.MULTILINE)
    }
    only_wires = {"fused/q8mm_plus.sv", "fused/q8mm_times.sv"}
    assert modules - only_wires <= {mutant.file for mutant in drawn}


def test_no_mutant_is_made_that_could_change_nothing():
    inert = """`include "none.svh"
module m (input logic clk, input logic [3:0] a, b, output logic [3:0] q, r);
  assign unused_bits = a & b;
  assign s = g_stage[Stages-1].s;
  if (1) begin : g_no_feature
    assign r = '0;
  end
  always_ff @(posedge clk) begin
    `Q8MM_ASSERT(a != (b + 1), "a (nested) message")
    q <= a > b ? b : a;
  end
endmodule
"""
    changes = [mutant.change for mutant in find_mutants(sources_of(inert))]
    assert changes == ["dropped", "negated", "left in 3 bits", "right in 3 bits"]


def test_coverage_adds_up_over_runs_and_waives_only_what_is_named(tmp_path):
    for run, hits in (("one", (3, 0, 0)), ("two", (1, 0, 0))):
        (tmp_path / run).mkdir()
        records = [
            f"C '\1f\2m.sv\1l\2{line}\1page\2v_line/m\1o\2if\1h\2{run}' {count}\n"
            for line, count in zip((4, 5, 6), hits, strict=True)
        ]
        (tmp_path / run / "coverage.dat").write_text("".join(records))
    sources = sources_of(MODULE)
    waiver = Waiver(["line"], "a check", "m.sv", r"\$error")
    points = waive(read_points([tmp_path / "one", tmp_path / "two"]), [waiver], sources)
    assert [(point.hits, point.waiver) for point in points] == [(4, None), (0, None), (0, "a check")]
    assert Score.of(points, "line").share == 0.5
    assert Score.of(points, "toggle").share == 0  # Nothing measured is not full marks.

    scoped = Waiver(["line"], "at elaboration", functions=["width"])
    inside, outside = waive(
        [Point("line", "m.sv", line, 0, "block") for line in (1, 3)],
        [scoped],
        sources_of("function int width(int n);\nendfunction\nmodule m; endmodule"),
    )
    assert (inside.waiver, outside.waiver) == ("at elaboration", None)

    publish("title", points, sources, tmp_path / "index.html")
    assert "&lt;too large&gt;" in (tmp_path / "index.html").read_text()


def test_a_waiver_needs_a_reason(tmp_path):
    (tmp_path / "w.toml").write_text('[[waiver]]\nkinds = ["line"]\nfile = ""\ntext = ""\nreason = " "')
    with pytest.raises(ValueError, match="needs a reason"):
        read_waivers(tmp_path / "w.toml")
