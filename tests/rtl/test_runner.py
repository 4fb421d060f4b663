"""The runner and `make sim` fail when they should, say why, and never use a stale build."""

import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import pywellen

from q8mm import BuildError, RtlError, ToolError
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources
from q8mm_tb import cli, shapes, toolchain
from q8mm_tb.regression import Shard
from q8mm_tb.runner import Run, simulate

pytestmark = pytest.mark.usefixtures("scratch")

CHECKOUT = Path(__file__).parents[2]
SMOKE = Run("smoke", "tiny")

# One build holds all of these. With no plusarg, a result bit is flipped.
FAULTS = """
  logic [8*BusBytes-1:0] wdata;
  logic [BusBytes-1:0] wstrb;
  logic wlast, wvalid;
  logic [7:0] arlen;
  logic [1:0] arid;
  addr_t araddr;
  logic odd_q = 1'b0;
  always_ff @(posedge clk_i) odd_q <= !odd_q;
  assign m_axi_wdata = wdata ^ !$test$plusargs("fault");
  assign m_axi_wstrb = $test$plusargs("fault=wide") ? '1
      : $test$plusargs("fault=narrow") ? wstrb & ~1 : wstrb;
  assign m_axi_wlast = wlast && !$test$plusargs("fault=endless");
  assign m_axi_wvalid = wvalid && !($test$plusargs("fault=fickle") && odd_q && !m_axi_wready);
  assign m_axi_arid = arid ^ ($test$plusargs("fault=restless") && odd_q && !m_axi_arready);
  assign m_axi_arlen = $test$plusargs("fault=long") ? '1 : arlen;
  assign m_axi_araddr = araddr ^ ($test$plusargs("fault=wild") ? 1 << 30 : 0);
"""

STUB = """
`include "word.svh"
module q8_0_matmul #(parameter BusBytes = 0);
  initial $display(`WORD, BusBytes);
endmodule
"""


@pytest.fixture
def faulty(changed_core):
    for port in ("wdata", "wstrb", "wlast", "wvalid", "arid", "arlen", "araddr"):
        changed_core("q8_0_matmul.sv", f"(m_axi_{port})", f"({port})")
    return changed_core("q8_0_matmul.sv", "\n);\n", f"\n);{FAULTS}")


def make_sim(*settings):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    command = ["make", "--old-file=.venv/installed", "sim", *settings]
    return subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True)


def test_a_flipped_bit_fails_make_with_a_command_that_replays_it(faulty):
    done = make_sim("CONFIG=tiny", "TEST=smoke", "SEED=7", f"RTL={faulty}")
    assert done.returncode != 0
    assert "smoke.one_job: 5×11×96" in done.stderr
    assert read_sources(faulty).hash in done.stderr
    _, *arguments = shlex.split(re.search(r"^replay: (.*)", done.stderr, re.MULTILINE)[1])
    assert arguments == [
        *shlex.split("--config tiny --test smoke.one_job --seed 7 --rtl"),
        str(faulty),
        "--waves",
    ]


@pytest.mark.parametrize(
    ("fault", "test", "message"),
    [
        ("wide", "smoke", r"at \d+ ns: the core wrote to 0x\w+, which is a guard byte"),
        ("narrow", "smoke", "has not been written"),
        ("wild", "smoke", r"at \d+ ns: .* beat at 0x\w+, which is outside the job's matrices"),
        ("endless", "smoke", r"at \d+ ns: .*WLAST is missing from beat \d+ of the write at 0x"),
        ("fickle", "directed.store_backpressure", r"at \d+ ns: .*fell before READY, in the data .* 0x"),
        ("restless", "hangs.dead_channel/channel=ar", r"at \d+ ns: .*changed before READY, .*read at 0x"),
        ("long", "directed.page_boundaries", r"at \d+ ns: .*read of 256 beats at 0x\w+ crosses 4 KiB"),
    ],
)
def test_bus_faults_are_named(faulty, fault, test, message):
    report = simulate(Run(test, "tiny", faulty, plusargs=(f"+fault={fault}",), timeout=120))
    with pytest.raises(RtlError, match=message):
        report.check()
    assert report.failures[0].name.startswith(test)


def test_a_test_run_alone_meets_the_same_job(faulty):
    def verdict(tests, seed):
        case = simulate(Run(tests, "tiny", faulty, seed)).cases[-1]
        return case.name, case.failure.splitlines()[:2]

    name, told = verdict("smoke,random.jobs/case=3", 5)
    assert verdict(name, 5) == (name, told)
    assert verdict(name, 6) != (name, told)


def test_make_fails_on_a_name_that_is_no_bench():
    done = make_sim("TEST=typo")
    assert done.returncode != 0
    assert "no bench is named 'typo'" in done.stderr


@pytest.mark.parametrize("tests", ["smoke.typo", "smoke,smoke.one"])
def test_a_filter_that_matches_nothing_fails(tests):
    with pytest.raises(ValueError, match=r"no test is named 'smoke\."):
        simulate(replace(SMOKE, tests=tests))


def test_features_that_the_core_lacks_are_skipped_and_not_passed():
    report = simulate(replace(SMOKE, tests="streams.malformed"))
    assert (report.cases, report.skipped) == ((), 1)
    assert cli.main(["--config", "tiny", "--test", "streams.malformed"]) == 1


def test_a_bench_that_cannot_start_fails(scratch, monkeypatch):
    (scratch / "cocotbext").mkdir()
    (scratch / "cocotbext" / "__init__.py").write_text("raise ImportError('a broken installation')")
    monkeypatch.syspath_prepend(scratch)
    with pytest.raises(RtlError, match="a broken installation"):
        simulate(SMOKE).check()


def test_a_missing_libpython_is_named(monkeypatch):
    monkeypatch.setattr("find_libpython.find_libpython", lambda: None)
    with pytest.raises(ToolError, match="shared library"):
        simulate(SMOKE)


def test_the_wall_clock_ends_a_run():
    with pytest.raises(RtlError, match=r"stopped after 0\.05 s"):
        simulate(Run("directed", "tiny", timeout=0.05)).check()


def test_the_environment_overrides_nothing(monkeypatch):
    hostile = {"SIM": "icarus", "WAVES": "yes", "COCOTB_RANDOM_SEED": "9", "COCOTB_TEST_FILTER": "none"}
    for name, value in {**hostile, "COCOTB_TEST_MODULES": "none", "Q8MM_CONFIG": "large"}.items():
        monkeypatch.setenv(name, value)
    report = simulate(replace(SMOKE, seed=3))
    assert [(case.name, case.failure) for case in report.cases] == [("smoke.one_job", None)]
    assert "random module with 3" in report.log.read_text()


def test_a_hang_ends_by_itself_and_leaves_waves():
    report = simulate(Run("hangs", "tiny", waves=True))
    report.check()
    assert len(report.cases) == 5
    assert Path("build/sim/last/waves.fst").samefile(report.waves)
    waves = pywellen.Waveform(str(report.waves))
    assert len(waves["q8_0_matmul.m_axi_arvalid"].tv[:]) > 10


def test_builds_are_never_stale_and_may_race(scratch):
    (scratch / "stub.sv").write_text(STUB)
    (scratch / "stub.f").write_text("stub.sv")
    include = scratch / "word.svh"

    def build(config="tiny"):
        design, sources = toolchain.Design("q8_0_matmul", ()), read_sources(scratch / "stub.f")
        return toolchain.build(design, get_config(config), sources, waves=False, coverage=False)

    include.write_text('`define WORD "q8mm before"')
    with ThreadPoolExecutor() as pool:
        (first,) = set(pool.map(build, ["tiny"] * 2))
    assert b"q8mm before" in first.read_bytes()

    stamp = include.stat()
    include.write_text('`define WORD "q8mm latter"')
    os.utime(include, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert b"q8mm latter" in build().read_bytes()
    assert build("tiny,bus_bytes=16").read_bytes() != build().read_bytes()

    include.write_text("not SystemVerilog")
    with pytest.raises(BuildError, match=r"word\.svh|stub\.sv"):
        build()


def test_shapes_show_their_routes_and_fail_on_a_wrong_bit(monkeypatch, capsys):
    monkeypatch.setattr(shapes, "SHAPES", ((8, 8, 64), (128, 128, 256)))
    arguments = ["--config", "tiny", "--test", "smoke", "--shapes"]
    assert cli.main(arguments) == 0
    rows = capsys.readouterr().out.splitlines()[-3:]
    assert re.match(r"8×8×64 +cpu +4,096 MACs is below .* - +- .* ms +equal", rows[0])
    assert re.match(r" +rtl \(forced\) .* \d+ +[\d.]+% .* equal", rows[1])
    assert re.match(r"128×128×256 +rtl .* 6\d,\d+ +9\d\.\d% .* equal", rows[2])

    right = shapes.dispatch

    def wrong(*operands, **options):
        outcome = right(*operands, **options)
        outcome.output.view("u4")[0, 0] ^= 1
        return outcome

    monkeypatch.setattr(shapes, "dispatch", wrong)
    assert cli.main(arguments) == 1
    assert "DIFFERS" in capsys.readouterr().out


def test_shards_hold_everything_once():
    parts = [Shard.parse(f"{index}/3").of(range(10)) for index in (1, 2, 3)]
    assert sorted(item for part in parts for item in part) == list(range(10))
    for text in ("0/3", "4/3", "2", "a/b"):
        with pytest.raises(ValueError, match="a shard is I/N"):
            Shard.parse(text)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_build_leaves_no_make_or_compiler(scratch, number):
    assert cli.main(["--example", "unit"]) == 0
    with Path("unit/unit.f").open("a") as listing:
        print(f"+define+NEVER_BUILT_{secrets.token_hex()}", file=listing)
    command = [Path(sys.executable).with_name("q8mm-sim"), "--rtl", "unit/unit.f"]
    with psutil.Popen(command, env=os.environ | {"CCACHE_DISABLE": "1"}) as program:
        compiling = False
        while not compiling:
            assert program.poll() is None
            time.sleep(0.05)
            with suppress(psutil.NoSuchProcess):
                children = program.children(recursive=True)
                compiling = any(child.name() == "cc1plus" for child in children)
        program.send_signal(number)
    time.sleep(0.5)  # After SIGKILL, nothing waits for them.
    for child in children:
        with suppress(psutil.NoSuchProcess):
            assert child.name() not in ("make", "cc1plus") or child.status() == psutil.STATUS_ZOMBIE


def test_a_run_removes_no_variable_that_another_thread_may_be_reading(monkeypatch, tmp_path):
    removed = []
    monkeypatch.setenv("WAVES", "yes")
    monkeypatch.setattr(os, "unsetenv", removed.append)
    simulate(Run("smoke", "tiny", folder=tmp_path / "run")).check()
    assert (removed, os.environ["WAVES"]) == ([], "yes")
