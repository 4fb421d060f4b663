"""From a failure to its cycle: what the report says, and where a viewer opens, for planted bugs."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import pywellen

from q8mm import RtlError
from q8mm.simulator.config import FEATURES, WEIGHT_FORMATS
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm_tb.api import Place, Reference, Run, Traffic, core_test, simulate
from q8mm_tb.cli import main
from q8mm_tb.regression import LONG_MATRIX, users_matrix
from q8mm_tb.report import Case, by_kind
from q8mm_tb.run import FAILURE_FILE
from q8mm_tb.runner import CORE_BENCHES, UNIT_BENCHES
from q8mm_tb.waves.focus import focus_on
from q8mm_tb.waves.groups import read_groups

CHECKOUT = Path(__file__).parents[2]
CONFIG = "tiny,cols=2,formats=q8_0+q4_0,features=all"

# One build holds them all, and a plusarg turns one on.
BUGS = {
    "compute/q8mm_array.sv": (
        "else sum_o <= sum.of;",
        'else sum_o <= sum.of;\nif ($test$plusargs("compute")) sum_o[1][0] <= sum.of[1][0] ^ 32\'h10_0000;',
    ),
    "store/q8mm_writer.sv": (
        "    if (valid_q && room) begin\n",
        """if (valid_q && $test$plusargs("store")) earlier_q <= data_q;
        if (rst_ni && valid_q && $test$plusargs("assertion")) $error("planted");
        if (valid_q && room) begin\n""",
    ),
    "q8_0_matmul.sv": (
        "{2{BurstIncrement}};",
        '{BurstIncrement, $test$plusargs("protocol") ? ~BurstIncrement : BurstIncrement};',
    ),
}


@core_test(stages=["plain", "add", "quantize"], case=range(2))
def spilling_rows(bench, stages, case):
    bench.set_traffic(Traffic({"w": 0.7}))
    bench.check(bench.featured(bench.job(4, 32, 64), [stages]), y=Place(4))


def copy_of_core(folder, changes):
    copy = shutil.copytree(shipped_rtl(), folder / "core")
    for name, (old, new) in changes.items():
        text = (copy / name).read_text()
        assert old in text, f"{name} has changed"
        (copy / name).write_text(text.replace(old, new))
    return copy / "q8mm.f"


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def planted(tmp_path):
    rtl = copy_of_core(tmp_path, BUGS)

    def run(bug, tests=f"{__file__}:spilling_rows", **options):
        return simulate(Run(tests, CONFIG, rtl, waves=True, plusargs=(f"+{bug}",), **options), echo=True)

    return run


def told(report):
    with pytest.raises(RtlError) as caught:
        report.check()
    return str(caught.value)


def opened(report):
    """The focus, the groups, and a function that reads a signal at a marker."""
    focus = focus_on((report.folder / FAILURE_FILE).read_text())
    groups = read_groups(report.waves, focus)
    found = {var.full_name: var for var in pywellen.Waveform(str(report.waves)).all_vars()}

    def value(group, label, marker):
        (signal,) = (signal for signal in groups[group] if signal.label == label)
        return found[signal.path].signal.value_at(focus.markers[marker])

    return focus, groups, value


def bits(text, whose):
    return int(re.search(rf"^  {whose} +(0x\w+)", text, re.MULTILINE)[1], 16)


def test_a_bug_in_compute_opens_at_the_wrong_sum(planted):
    report = planted("compute")
    assert len(report.failures) == 6
    assert all("the sum was already wrong in sum_o[1][0]" in case.failure for case in report.failures)
    text = told(report)
    assert text.count("\nwritten: ") == 1
    assert re.search(r"The same failure in 5 more: \S+spilling_rows \(5\)\nIts formats: q8_0\n", text)
    assert "Untested, since no output was compared in them: q4_0.\n" in text
    assert f"Untested, since this core lacks them: {', '.join(WEIGHT_FORMATS[2:])}." in text

    focus, groups, value = opened(report)
    assert list(focus.markers) == ["sum", "failure"]
    assert list(groups)[:2] == ["clock", "compute"]
    assert value("compute", "valid_o", "sum") == 1
    assert value("compute", "sum_o[1][0]", "sum") == bits(text, "RTL")


def test_a_bug_in_the_store_opens_at_the_wrong_beat(planted):
    report = planted("store")
    assert len(report.failures) == 6
    for case in report.failures:
        where = "the store" if "plain" in case.name else "the fused stages or the store"
        assert re.search(rf"the sum was still right in .*, so look in {where}\n", case.failure)

    text = told(report)
    address, lane = re.search(r"written: to (\w+) at \d+ ns\narray: .* (sum_o\S+),", text).groups()
    _, groups, value = opened(report)
    assert list(groups)[:2] == ["clock", "memory_write"]
    assert [value("memory_write", f"m_axi_w{name}", "failure") for name in ("valid", "ready")] == [1, 1]
    word = value("memory_write", "m_axi_wdata", "failure") >> 8 * (int(address, 16) % report.config.bus_bytes)
    assert word & 0xFFFF_FFFF == bits(text, "RTL")
    assert value("compute", lane, "sum") == bits(text, "golden")


@pytest.mark.parametrize(("bug", "verdict"), [("compute", "already wrong"), ("store", "still right")])
def test_a_tolerance_changes_no_verdict(planted, bug, verdict):
    report = planted(bug, reference=Reference("exact", 1e-6))
    assert [verdict in case.failure for case in report.failures] == [True] * 6


def test_a_protocol_error_has_its_address_and_time_and_counts_what_never_ran(planted, capsys):
    report = planted("protocol")
    text = told(report)
    address = re.search(r": at \d+ ns: .*AXI: the read at (0x\w+) is not of whole, incrementing", text)[1]
    assert "\n5 tests never ran" in text
    assert "\nThe job is saved" in text
    assert " failed" not in capsys.readouterr().out
    _, groups, value = opened(report)
    assert list(groups)[:2] == ["clock", "memory_read"]
    assert value("memory_read", "m_axi_araddr", "failure") == int(address, 16)


def test_an_assertion_shows_the_inside_of_its_module(planted):
    _, groups, value = opened(planted("assertion"))
    assert list(groups)[:2] == ["clock", "assertion"]
    assert value("assertion", "valid_q", "failure") == 1


def test_a_run_that_stops_at_its_first_failure_counts_the_rest(planted):
    report = planted("compute", fail_fast=True)
    assert (len(report.cases), report.never_ran) == (1, 5)


def test_each_viewer_gets_the_markers_the_folds_and_the_enums(planted, monkeypatch, capsys):
    report = planted("store")
    focus, groups, _ = opened(report)
    assert set(FEATURES) < set(groups)
    assert "u_store.written_o" in {s.path.removeprefix("q8_0_matmul.") for s in groups["store"]}
    monkeypatch.setattr("shutil.which", lambda name: None)
    assert main(["--view"]) == 1
    assert "surfer or gtkwave must be on the PATH" in capsys.readouterr().err
    failure, of_sum = focus.markers.values()

    layout = report.waves.with_name("waves-stages.gtkw").read_text()
    assert f"\n*-5 {failure} {failure} {of_sum} -1 " in layout
    assert re.findall(r"@800200\n-(\w+)", layout) == ["clock", "memory_write", "writer", "drain", "compute"]
    assert "@100000028\n+{activity_o} q8_0_matmul.u_compute.activity_o[2:0]\n" in layout

    assert report.waves.with_name("waves-stages.tcl").read_text().endswith(f"StartTime {failure - 80}\n")

    script = report.waves.with_name("waves-stages.sucl").read_text()
    assert re.findall(r"item_focus (\w+)\ngroup_unfold", script) == list("edcba")
    assert f"item_focus ba\ngroup_marked {list(groups)[16]}\n" in script
    assert f"marker_set failure {failure}\nmarker_set sum {of_sum}\ncursor_set {failure}\n" in script


@pytest.mark.parametrize(
    ("compute", "verdict"),
    [("u_compute", "the sum was still right"), ("u_mine", "not known, since this core has no u_compute")],
)
def test_without_waves_the_first_wrong_output_gets_a_second_look(
    tmp_path, monkeypatch, capsys, compute, verdict
):
    """The core declares other units of time than ours."""
    monkeypatch.setenv("Q8MM_FAILURES", "failures")
    rtl = copy_of_core(tmp_path, {"store/q8mm_writer.sv": ("data_q   <= data_i", "data_q   <= ~data_i")})
    top = rtl.with_name("q8_0_matmul.sv")
    top.write_text("`timescale 1ns/1ps\n" + top.read_text().replace(") u_compute (", f") {compute} ("))
    assert main(["--config", "tiny", "--rtl", str(rtl), "--test", "smoke,directed.unaligned_tails"]) == 1
    out, err = capsys.readouterr()
    assert (out + err).count("\nwritten: ") == 1
    assert "Traceback" not in out
    assert re.search(rf"written: to 0x\w+ at \d\d\d5 ns\narray: {verdict}", err)
    assert len(list(Path("failures").iterdir())) == int(re.search(r"(\d+) of \d+ tests failed", err)[1])


def test_a_bare_unit_opens_at_the_wrong_result():
    assert main(["--example", "unit"]) == 0
    Path("wrong.py").write_text("def zeros(w, x):\n    return 0 * x.dequantize() @ w.dequantize().T\n")
    run = Run("smoke", rtl="unit/unit.f", waves=True)
    report = simulate(replace(run, reference=Reference(f"{Path('wrong.py').absolute()}:zeros")))
    text = told(report)
    assert re.search(r"\ntaken: from word 0 of out_y_o at \d+ ns\n", text)
    assert "array:" not in text
    _, groups, value = opened(report)
    assert list(groups)[:3] == ["clock", "blocks", "results"]
    assert value("results", "out_y_o", "failure") & 0xFFFF_FFFF == bits(text, "RTL")


def test_failures_are_alike_if_only_their_numbers_differ():
    failures = [
        "2×3×32 q8_0: 1 of 6 outputs differ in 2×3×32 q8_0 on tiny",
        "1×1×32 q8_0: at 15 ns: the core wrote to 0x1f, which is an input",
        "job 1 of a queue of 2, 9×32×256 q4_K: 4 quantised bytes differ in 9×32×256 q4_K on tiny",
        "7×1×32 q4_0: at 905 ns: the core wrote to 0xa0, which is an input",
        "7×1×32 q4_0: at 905 ns: the core wrote to 0xa0, which is a guard byte",
    ]
    kinds = by_kind(Case(str(index), text) for index, text in enumerate(failures))
    assert [[case.name for case in kind] for kind in kinds] == [["0", "2"], ["1", "3"], ["4"]]


def test_a_users_regression_has_each_build_once_and_no_bench_of_ours_alone(tmp_path):
    matrix = users_matrix(read_sources(copy_of_core(tmp_path, {})))
    assert set(LONG_MATRIX) <= set(matrix)
    assert {test.partition(".")[0] for tests in matrix.values() for test in tests} == set(CORE_BENCHES)
    Path("fixed.sv").write_text("module q8_0_matmul;\nendmodule\n")
    Path("fixed.f").write_text("fixed.sv")
    assert users_matrix(read_sources("fixed.f")) == {"default": list(CORE_BENCHES)}


def test_make_regress_takes_a_users_rtl():
    assert main(["--example", "my unit"]) == 0
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    settings = f"RTL={Path('my unit/unit.f').absolute()}", "SEEDS=2"
    pytest_options = f"ARGS=-n0 -v -k test_bench --junitxml={Path('junit.xml').absolute()}"
    command = ["make", "--old-file=.venv/installed", "regress", *settings, pytest_options]
    done = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert len(re.findall(r"test_bench\[.* PASSED", done.stdout)) == 2 * len(UNIT_BENCHES)
