"""`q8mm synth`. Most tests use a stand-in for the core, which synthesises in a second."""

import json
import shutil
import statistics
from dataclasses import fields
from pathlib import Path

import pytest

from q8mm.commands.main import main
from q8mm.simulator.config import CONFIGS, FEATURES, GEOMETRY, WEIGHT_FORMATS, Config
from q8mm.synth import place, yosys
from q8mm.synth.boards import BOARDS, Resources
from q8mm.synth.synthesis import BUFFERS
from q8mm.synth.targets import TARGETS, rules
from q8mm_tb.runner import Run, simulate
from support.figures import keep

DATA = Path(__file__).parents[1] / "data"
MOST_DSPS_A_LANE = 42


@pytest.fixture
def stand_in(tmp_path):
    """`stand_in(define)` gives the options that name it, under a name that a script would split."""
    shutil.copy(DATA / "stand_in_core.sv", tmp_path / "a b; c.sv")

    def options(define="SOUND"):
        (tmp_path / "core.f").write_text(f"+define+{define} 'a b; c.sv'")
        return "--rtl", tmp_path / "core.f"

    return options


@pytest.fixture
def synth(capsys):
    def run(*options):
        status = main(["synth", "--json", *map(str, options)])
        printed = capsys.readouterr()
        assert printed.out, printed.err
        report = json.loads(printed.out)
        assert status == bool(report["failures"])
        return report

    return run


def assert_sound(report):
    assert report["failures"] == []
    # Else a renamed instance would escape the command's own check.
    assert all(any(f"{buffer}." in name for name in report["memories"]) for buffer in BUFFERS)


def test_tiny_has_no_latch_and_few_dsps_and_its_buffers_in_block_ram(synth):
    report = synth("--config", "tiny", "--quick")
    assert_sound(report)
    assert 32 <= report["area"]["dsps_per_lane"] <= MOST_DSPS_A_LANE


@pytest.mark.parametrize("target", ["ecp5", "xilinx"])
def test_the_area_follows_the_configuration(synth, stand_in, target):
    report = synth(*stand_in(), "--config", "tiny,cols=2", "--target", target)
    assert (report["config"], report["target"], report["failures"]) == ("tiny,cols=2", target, [])
    assert report["memories"] == {"u_weights.ram": "block RAM"}
    # The flip-flops are a counter's. The DSPs take in those of the products.
    assert report["area"] == {
        "luts": 10,
        "flip_flops": 10,
        "dsps": 4,
        "dsps_per_lane": 1,
        "block_rams": 1,
    }


@pytest.mark.parametrize(
    ("edge", "assignment", "kept"),
    [
        ("posedge", "if (read_i[0]) product_o[i] <= PRODUCT", 0),
        ("posedge", "if (!read_i[0]) product_o[i] <= PRODUCT", 32),
        ("negedge", "product_o[i] <= PRODUCT", 32),
        ("posedge", "product_o[i] <= read_i[0] ? '0 : PRODUCT", 32),
        ("posedge", "product_o[i] <= PRODUCT + 32'(read_i)", 32),
        ("posedge", "product_o[i] <= PRODUCT ^ PRODUCT >> 31", 32),
        (
            "posedge",
            "for (int b = 0; b < 32; b++) if (read_i[b / 16]) product_o[i][b] <= 1'(PRODUCT >> b)",
            32,
        ),
    ],
)
def test_a_dsp_takes_in_only_a_register_that_it_can_be(synth, stand_in, tmp_path, edge, assignment, kept):
    core = tmp_path / "a b; c.sv"
    before = core.read_text().partition("  always_ff @(posedge clk_i) for (int i")[0]
    assignment = assignment.replace("PRODUCT", "(32'(held) * 32'(data_i[i]))")
    core.write_text(
        f"{before}always_ff @({edge} clk_i) for (int i = 0; i < Rows; i++) {assignment};\nendmodule"
    )
    assert synth(*stand_in())["area"]["flip_flops"] == 10 + 2 * kept


@pytest.mark.parametrize(
    ("define", "options", "failure"),
    [
        ("LATCH", [], "held is a latch"),
        ("LATCH", ["--quick", "--target", "xilinx"], "held is a latch"),
        ("LUT_RAM", ["--quick"], "u_weights.ram is made of LUT RAM, not block RAM"),
        ("NO_RAM", ["--quick"], "u_weights holds no memory named ram"),
    ],
)
def test_a_fault_fails_the_command(synth, stand_in, define, options, failure):
    assert synth(*stand_in(define), *options)["failures"] == [failure]


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_comparisons_with_constants_keep_their_meaning(target):
    """Yosys's own rule for these, which `synth_ecp5 -cmp2softlogic` uses, fails this proof."""
    operands = [("a", "10'd37"), ("a", "3'd5"), ("a", "12'd2000"), ("a", "1'b0"), ("$signed(a)", "-37")]
    tests = ", ".join(
        f"{left} {operator} {right}"
        for pair in operands
        for left, right in (pair, pair[::-1])
        for operator in ("<", "<=", ">", ">=")
    )
    source = f"module top(input [9:0] a, output [39:0] y); assign y = {{{tests}}}; endmodule"
    script = [
        "read_verilog top.v; copy top plain; cd top",
        *(step for step in target.early if any(rule in step for rule in rules())),
        "select -assert-count 8 t:$lt t:$le t:$gt t:$ge",  # The signed ones stay.
        "cd; miter -equiv -flatten -make_assert plain top miter; sat -verify -prove-asserts miter",
    ]
    yosys.run_yosys(script, {"top.v": source.encode(), **rules()}, what="proving the rule")


def test_the_table_names_what_was_synthesised(synth, stand_in, capsys):
    rtl_hash = synth(*stand_in())["rtl_hash"]
    assert main(["synth", *map(str, stand_in())]) == 0
    table = capsys.readouterr().out
    assert f"tiny for ecp5, RTL {rtl_hash}" in table
    assert "2 (1 a lane)" in table
    assert "not measured" in table


def test_yosys_runs_once_for_each_content(synth, stand_in, tmp_path, monkeypatch):
    first = synth(*stand_in())
    with monkeypatch.context() as patch:
        patch.setattr(yosys, "run", None)
        assert synth(*stand_in(), "--config", "tiny,read_latency=9")["folder"] == first["folder"]
    core = tmp_path / "a b; c.sv"
    core.write_text(core.read_text().replace("32'(held) * ", "32'(held) + "))
    assert synth(*stand_in())["area"]["dsps"] == 0


def test_the_netlist_keeps_only_the_hard_cells(synth, stand_in, tmp_path):
    file_list = Path(synth(*stand_in(), "--netlist", tmp_path / "new" / "netlist")["netlist"])
    netlist = file_list.with_name("netlist.v").read_text()
    assert [netlist.count(cell) for cell in ("DP16KD", "MULT18X18D", "CCU2C", "TRELLIS_FF")] == [1, 2, 0, 0]


def test_a_syntax_error_is_shown(stand_in, tmp_path, capsys):
    core = tmp_path / "a b; c.sv"
    core.write_text(core.read_text().replace("assign held =", "assign hold[0] ="))
    assert main(["synth", *map(str, stand_in())]) == 1
    assert "assign hold[0] = weight;" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--place --target xilinx", "a whole run for ecp5"),
        ("--netlist x --quick", "a whole run for ecp5"),
        ("--place --config default", "needs over 2048 DSPs"),
        ("--config huge", "unknown configuration"),
    ],
)
def test_what_cannot_work_is_refused_before_yosys_starts(options, message, capsys, monkeypatch):
    monkeypatch.setattr(yosys, "run", None)
    assert main(["synth", *options.split()]) == 1
    assert message in capsys.readouterr().err


def test_the_critical_path_is_the_one_between_registers():
    """The report is nextpnr's, for the stand-in."""
    timing = place.read_timing(json.loads((DATA / "nextpnr_report.json").read_text()))
    path = timing.critical_path
    assert path.logic_ns + path.routing_ns == pytest.approx(1000 / timing.clock_mhz, abs=0.01)
    assert (path.start, path.end, path.nets) == ("held[1]", "product_o", 2)
    assert path.sources == ("a b.sv:48",)


@pytest.mark.nightly
def test_a_missed_clock_fails_the_command(synth, stand_in):
    assert synth(*stand_in(), "--place", "--clock-mhz", 20)["failures"] == []
    assert "below 900" in synth(*stand_in(), "--place", "--clock-mhz", 900)["failures"][0]


@pytest.mark.nightly
@pytest.mark.timeout(3600)
def test_tiny_reaches_its_clock_on_an_ecp5_with_the_median_of_three_seeds(synth):
    goal, clocks = CONFIGS["tiny"].clock_mhz, []
    for seed in 1, 2, 3:
        report = synth("--config", "tiny", "--place", "--clock-mhz", goal, "--seed", seed)
        clocks.append(keep(f"tiny-{seed}", report)["placement"]["timing"]["clock_mhz"])
    assert report["area"]["dsps"] >= 2 * 32
    assert statistics.median(clocks) >= goal >= 130


# In one build they take 60% of the chip, and nextpnr is slow to route that. The first has the quantisers
# to Q8_1 and Q8_K too, which exist only beside their formats.
WITH_FORMATS = ("quantize", "floats")
HALVES = {
    "formats": {"formats": WEIGHT_FORMATS, "features": WITH_FORMATS},
    "features": {"formats": ("q8_0",), "features": set(FEATURES) - set(WITH_FORMATS)},
}


@pytest.mark.nightly
@pytest.mark.timeout(5400)
@pytest.mark.parametrize("half", HALVES)
def test_the_least_core_reaches_90_mhz_on_an_ecp5_with_every_format_and_feature(synth, half):
    """The placer's seed moves the clock by a few percent, so it may try three."""
    config = Config(**{name: least for name, (_, least, _) in GEOMETRY.items()}, **HALVES[half])
    for seed in 1, 2, 3:
        report = synth("--config", config.name, "--place", "--clock-mhz", 90, "--seed", seed)
        if not keep(f"least-{half}-{seed}", report)["failures"]:
            break
    assert_sound(report)


@pytest.mark.nightly
def test_a_lane_on_xcup_has_two_products_in_each_dsp(synth):
    config = "tiny,rows=4,cols=2,formats=q8_0+q4_0+q4_1+q5_0+q5_1+iq4_nl+mxfp4"
    report = keep("packed", synth("--config", config, "--target", "xcup", "--quick"))
    assert 16 < report["area"]["dsps_per_lane"] <= 22


@pytest.mark.nightly
@pytest.mark.timeout(3600)
def test_edge_fits_a_kv260(synth):
    report = keep("edge", synth("--config", "edge", "--target", "xcup"))
    assert_sound(report)
    assert CONFIGS["edge"].macs_per_cycle >= 512
    assert BOARDS["kv260"].fits(Resources(*(report["area"][field.name] for field in fields(Resources))))


@pytest.mark.nightly
@pytest.mark.timeout(7200)
def test_default_with_the_first_formats_and_features_is_small_enough_on_the_7_series(synth):
    config = "default,formats=q8_0+q4_0+q4_1+q5_0+q5_1,features=sparse+sums+add+relu+lookup+quantize"
    report = keep("default", synth("--config", config, "--target", "xilinx"))
    assert_sound(report)
    assert report["area"]["dsps"] >= 2048
    assert report["area"]["luts"] <= 170_000


@pytest.mark.nightly
@pytest.mark.timeout(3600)
def test_the_netlist_of_tiny_passes_the_benches(synth, tmp_path):
    netlist = synth("--config", "tiny", "--netlist", tmp_path)["netlist"]
    simulate(
        Run("smoke,directed,faults,registers,random", config="tiny", rtl=netlist, folder=tmp_path / "run")
    ).check()
