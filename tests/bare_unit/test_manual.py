"""The pages on a user's unit and a user's tests, followed in an empty folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from q8mm.device.saved import load
from q8mm_tb import cli
from q8mm_tb.waves.groups import read_groups
from q8mm_tb.waves.view import latest

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell(script, folder=None, status=0):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, text=True, **pipes)
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture
def my_unit(tmp_path, monkeypatch):
    (folder := tmp_path / "a b").mkdir()
    monkeypatch.chdir(folder)
    assert cli.main(["--example", "my_unit"]) == 0
    return folder / "my_unit"


def test_the_first_steps_and_the_python(tmp_path, monkeypatch):
    assert "18 passed on unit" in shell(blocks("custom-cores.md", "sh")[0], tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(blocks("custom-cores.md", "python")[0], names := {})
    assert names["result"].cycles == 8 * 64 * 8 + 1


@pytest.mark.nightly
def test_every_command_of_the_page(tmp_path, smollm2):
    (tmp_path / "smollm2-q8_0.gguf").symlink_to(smollm2("q8_0"))
    told = shell("".join(blocks("custom-cores.md", "sh")), tmp_path)
    assert "PASSED: no bit differs in 211 matrices" in told
    assert "Paris" in told


def test_llama_cpp_runs_on_the_unit(my_unit, smollm2):
    (my_unit / "model.gguf").symlink_to(smollm2("q8_0"))
    bench = "llama-bench -m model.gguf -p 0 -n 1 -t 1 -r 1 --no-warmup"
    shell(f"q8mm run --backend rtl --verify --rtl unit.f --report report.json -- {bench}", my_unit)
    report = json.loads((my_unit / "report.json").read_text())
    assert (report["config"], report["rtl_ops"], report["verified_ops"]) == ("unit", 211, 211)


def test_the_example_never_replaces_a_users_files(my_unit, capsys):
    (my_unit / "unit.f").write_text("mine")
    assert cli.main(["--example", "my_unit"]) == 1
    assert "not empty" in capsys.readouterr().err
    assert (my_unit / "unit.f").read_text() == "mine"


def test_an_exact_sum_fails_is_shrunk_and_passes_against_its_own_reference(my_unit):
    shell("sed -i '/as ggml does$/d' q8mm_unit.sv", my_unit)
    told = shell("q8mm-sim --rtl my_unit/unit.f --test directed.long_sum --waves", status=1)
    assert "every bit equals the exact sum" in told
    replay = re.search(r"Replay it: (.*)", told)[1]
    shrunk = re.search(r"Replay that: q8mm-sim --replay (\S+)", shell(f"{replay} --shrink", status=1))[1]
    assert load(shrunk).job.shape < (1, 1, 1024)
    groups = read_groups(latest())
    assert [signal.label for signal in groups["results"]] == ["out_valid_o", "out_ready_i", "out_y_o"]
    assert "no bit differs from the exact sum" in shell(f"{replay} --reference exact")
    assert "18 passed" in shell("q8mm-sim --rtl my_unit/unit.f --reference exact --waves")
    assert "within the tolerance" in shell("q8mm-sim --rtl my_unit/unit.f --tolerance 1e-5 --waves")
    told = shell("q8mm-sim --rtl my_unit/unit.f --tolerance 1e-12 --test smoke --waves", status=1)
    assert len(re.findall(r"(?:Replay it|replay): .*--tolerance 1e-12", told)) == 2


def test_the_examples_own_tests_pass_as_the_page_runs_them(my_unit):
    assert blocks("own-tests.md", "python")[0] in (my_unit / "test_my_unit.py").read_text(encoding="utf-8")
    told = shell(blocks("own-tests.md", "sh")[0], my_unit)
    assert re.findall(r"(\d) passed (?:on|in)", told) == ["2", "2", "1"]


def test_a_users_test_of_our_core(tmp_path):
    (tmp_path / "test_mine.py").write_text(blocks("own-tests.md", "python")[1])
    assert "1 passed" in shell("pytest", tmp_path)


OWN_TESTS = """
import cocotb
from helper import CYCLES
from q8mm_tb.api import Run, core_test, simulate, unit_test

@unit_test()
def too_hopeful(bench):
    assert bench.check(bench.job(1, 1, 32)).cycles == CYCLES

@cocotb.test()
async def plain(dut):
    assert len(dut.in_w_i) == 272

@core_test()
def of_a_core(bench): ...

def test_all():
    simulate(Run(__file__, rtl="my_unit/unit.f")).check()
"""


def test_a_failing_test_of_any_name_fails_both_ways_and_can_be_run_again(my_unit):
    (my_unit / "helper.py").write_text("CYCLES = 1")
    for name in "random.py", "test_own.py":
        (my_unit / name).write_text(OWN_TESTS)
    told = shell("q8mm-sim --rtl my_unit/unit.f --test smoke,my_unit/random.py", status=1)
    assert "2 of 4 tests failed" in told
    assert "my_unit/random.py:too_hopeful: assert 2 == 1" in told
    assert "of_a_core tests a whole core" in told
    assert "1 of 1 tests failed" in shell(re.search(r"^replay: (.*)", told, re.MULTILINE)[1], status=1)
    (my_unit / "random.py").unlink()
    assert "2 of 3 tests failed" in shell("pytest my_unit/test_own.py", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--test absent.py", "there is no file of tests at"),
        ("--test empty.py", "empty.py holds no test"),
        ("--test broken.py", "No module named 'absent'"),
        ("--test my_unit/test_my_unit.py:typo", "no test is named 'my_unit/test_my_unit.py:typo'"),
        ("--test registers", "no bench is named 'registers': the benches are directed, handshake"),
        ("--replay job.q8job --test smoke", "--test would have no effect with --replay"),
        ("--view", "--rtl would have no effect with --view"),
    ],
)
def test_mistakes_are_named(my_unit, capsys, arguments, message):
    Path("empty.py").touch()
    Path("broken.py").write_text("import absent")
    assert cli.main(["--rtl", "my_unit/unit.f", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
