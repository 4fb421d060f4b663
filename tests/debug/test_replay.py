"""Replay, shrinking and the waves' layout, under cocotb, and the walk through docs/debugging.md."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import pywellen

from q8mm.debug.saved import load, save
from q8mm.device.driver import Matrix
from q8mm.device.job import Job
from q8mm_tb.cli import main
from q8mm_tb.waves.groups import read_groups
from q8mm_tb.waves.view import latest
from support.operands import random_operands
from support.planted import PAGE, examples, plant, shell


@pytest.fixture
def sim(tmp_path, monkeypatch, capsys):
    """`q8mm-sim` on the planted core, always with waves so that one build serves."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("Q8MM_FAILURES", "failures")
    rtl = plant(tmp_path)

    def run(*arguments):
        core = [] if "--view" in arguments else ["--rtl", str(rtl), "--waves"]
        status = main([*map(str, arguments), *core])
        return status, "".join(capsys.readouterr())

    return run


def make_job(m, n, k, format="q8_0"):
    return Job(*random_operands(np.random.default_rng(0), format, m, n, k))


def changes(path, name):
    return [value for _, value in pywellen.Waveform(str(path))[f"q8_0_matmul.{name}"].tv[:]]


def test_the_page_finds_its_planted_bugs(tmp_path, smollm2):
    plant(tmp_path)
    (tmp_path / "smollm2-q8_0.gguf").symlink_to(smollm2("q8_0"))
    viewer = tmp_path / "surfer"
    viewer.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > viewed\n')
    viewer.chmod(0o755)
    output = shell('set +e; PATH="$PWD:$PATH"\n' + "".join(examples()[1:]), tmp_path).stdout
    assert "Traceback" not in output

    page = PAGE.read_text(encoding="utf-8")
    lines = iter(output.splitlines())
    for shown in "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL)).splitlines():
        pattern = ".*".join(map(re.escape, shown.split("…")))
        assert any(re.fullmatch(pattern, line.rstrip()) for line in lines), f"no {shown!r} in:\n{output}"
    assert "128×256×512 q8_0 on default" in output

    fst, option, script = (tmp_path / "viewed").read_text().splitlines()
    assert option == "--command-file"
    signals = {s.label: s.path for s in read_groups(Path(fst))["accumulate"]}
    assert all(f"variable_add {path}\n" in Path(script).read_text() for path in signals.values())
    found = {var.full_name: var for var in pywellen.Waveform(fst).all_vars()}
    pulses = [time for time, high in found[signals["cols_o"]].tv[1:] if high]
    table = re.findall(r"\| (\d) \| `\w+` \| `(\w+)` \| (\d) \|", page)
    assert (len(pulses), len(table)) == (9, 3)
    for block, total, first in table:
        seen = [
            found[signals[name]].signal.value_at(pulses[int(block)])
            for name in ("sum_o.of[0][0]", "step_o.first")
        ]
        assert seen == [int(total, 16), int(first)]
    stuck = pywellen.Waveform(str(tmp_path / "build/trace.fst"))
    sequencer = "TOP.q8_0_matmul.u_compute.u_sequencer"
    assert [stuck[f"{sequencer}.{name}"].tv[:][-1][1] for name in ("loaded", "no_blocks_q")] == [0, 1]


def test_a_bench_saves_its_failure_which_shrinks_where_it_lay(sim):
    status, text = sim("--config", "tiny", "--test", "directed.several_tiles_and_chunks", "--seed", 3)
    assert status == 1
    path = Path(re.search(r"q8mm-sim --replay (\S+) --rtl \S+bug/q8mm.f", text)[1])
    first = load(path)
    assert path.parent == Path("failures").absolute()
    assert (first.seed, set(first.placement)) == (3, set("wxy"))
    assert f"RTL {first.rtl_hash}" in text

    status, text = sim("--replay", path, "--shrink")
    assert status == 1
    small = load(re.search(r"Replay that: q8mm-sim --replay (\S+)", text)[1])
    assert small.job.shape == (1, 1, 288)
    assert (small.config, small.seed, small.bench) == (first.config, first.seed, first.bench)
    assert small.placement["y"].address in changes(latest(), "u_host.job_o.y.addr")
    assert "1 of 1 outputs differ in 1×1×288" in text


def test_a_right_job_passes_at_its_saved_addresses(sim):
    placement = {
        "w": Matrix(0x7_0000_0FF0, 70),
        "x": Matrix(0x8_0000_0FDE, 68),
        "y": Matrix(0x9_0000_0FFC, 20),
    }
    path = save(
        "job", make_job(2, 3, 64), "tiny", placement=placement, bench={"stall_r": 0.5}, rtl_hash="other"
    )
    status, text = sim("--replay", path, "--shrink")
    assert status == 0
    assert all(words in text for words in ("other RTL", "Not shrunk", "Passed: no bit differs in 2×3×64"))
    assert 0x7_0000_0FF0 in changes(latest(), "m_axi_araddr")
    assert not Path("failures").exists()


def test_a_bench_saves_the_jobs_that_pass_on_request(sim):
    assert sim("--config", "tiny", "--test", "smoke", "--save", "kept")[0] == 0
    (path,) = Path("kept").iterdir()
    assert sim("--replay", path)[0] == 0


def test_a_replayed_hang_leaves_waves_in_groups(sim, monkeypatch):
    status, text = sim("--replay", save("job", make_job(2, 2, 0), "tiny"), "--shrink")
    assert status == 1
    assert "Not shrunk" in text
    assert "hang" in text
    assert changes(latest(), "irq_o")[-1] == 0

    groups = read_groups(latest())
    stages = [
        "host",
        "planner",
        "reader",
        "load",
        "sequencer",
        "accumulate",
        "compute",
        "store",
        "drain",
        "writer",
    ]
    assert list(groups) == ["clock", "register_port", "memory_read", "memory_write", *stages]
    monkeypatch.setattr("shutil.which", lambda name: None)
    status, text = sim("--view")
    assert status == 1
    assert "surfer or gtkwave must be on the PATH" in text
    layout = latest().with_name("waves-stages.gtkw").read_text()
    assert "+{sum_o[0][1]} q8_0_matmul.u_compute.sum_o.[0].sum_o[0][1][31:0]\n" in layout


def test_bad_input_is_named(sim):
    Path("text").write_text("neither a job nor waves\n")
    for arguments, message in (
        (("--replay", "text"), "is damaged, or is no saved job"),
        (("--replay", save("job", make_job(1, 1, 32, "q4_0"), "default"), "--config", "tiny"), "lacks q4_0"),
        (("--config", "tiny", "--test", "replay"), "needs a saved job"),
        (("--view", "text"), "cannot read"),
        (("--view", "missing.fst"), "there are no waves in"),
    ):
        status, text = sim(*arguments)
        assert status == 1
        assert message in text


def test_make_waves_needs_a_run(tmp_path):
    made = subprocess.run(
        ["make", "--no-print-directory", "-n", "waves"],
        cwd=PAGE.parents[1],
        capture_output=True,
        text=True,
        check=True,
    )
    viewed = shell(made.stdout.splitlines()[-1].removeprefix(".venv/bin/"), tmp_path)
    assert viewed.returncode == 1
    assert "there are no waves under build/" in viewed.stdout
