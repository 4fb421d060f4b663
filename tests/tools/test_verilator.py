"""Finding Verilator, and real builds with it from awkward places."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from q8mm.errors import BuildError, ToolError
from q8mm.tools import conda
from q8mm.tools.cache import cache_dir
from q8mm.tools.paths import build_folder, is_plain, plain_name, plain_path
from q8mm.tools.process import run
from q8mm.tools.verilator import cpu_identity, find_verilator

COUNTER = """
module counter (input logic clk, output logic [7:0] count);
  initial count = 0;
  always @(posedge clk) count <= count + 1;
endmodule
"""
HARNESS = """
#include "Vcounter.h"
#include "verilated_cov.h"
#include "verilated_fst_c.h"
int main() {
  Verilated::traceEverOn(true);
  Vcounter top;
  VerilatedFstC waves;
  top.trace(&waves, 1);
  waves.open("waves.fst");
  for (int time = 0; time < 10; time++) { top.clk = time & 1; top.eval(); waves.dump(time); }
  waves.close();
  VerilatedCov::write("coverage.dat");
  printf("%d", top.count);
}
"""
# All that a build takes from the machine.
SHELL_TOOLS = ["cat", "echo", "rm", "sh", "uname", "xargs"]


@pytest.fixture(autouse=True)
def pinned(monkeypatch):
    monkeypatch.delenv("Q8MM_VERILATOR", raising=False)


def build_and_run(tool, sources):
    """Returns ccache's account of each file that was compiled."""
    with build_folder() as folder:
        command = [tool.executable, "--cc", "--exe", "--build", "-j", "2", "--trace-fst", "--coverage"]
        command += ["-CFLAGS", " ".join([*tool.cflags, "-O0"]), "-LDFLAGS", " ".join(tool.ldflags)]
        command += [plain_path(sources) / "counter.sv", plain_path(sources) / "harness.cpp"]
        run(command, cwd=folder, env=tool.env | {"CCACHE_STATSLOG": str(folder / "log")}, what="building")
        assert run([folder / "obj_dir" / "Vcounter"], cwd=folder, what="running") == "5"
        assert (folder / "waves.fst").stat().st_size > 0
        report = [tool.executable.with_name("verilator_coverage"), "--write-info", "info", "coverage.dat"]
        run(report, cwd=folder, env=tool.env, what="reporting")
        assert "counter.sv" in (folder / "info").read_text()
        return (folder / "log").read_text()


def test_builds_under_a_space_with_no_system_compiler_and_reuses_objects(tmp_path, monkeypatch):
    conda.environment("verilator")
    home = tmp_path / "a b"
    (home / "bin").mkdir(parents=True)
    (home / "downloads").symlink_to(cache_dir() / "downloads")
    for name in SHELL_TOOLS:
        (home / "bin" / name).symlink_to(shutil.which(name))
    (home / "counter.sv").write_text(COUNTER)
    (home / "harness.cpp").write_text(HARNESS)
    monkeypatch.setenv("Q8MM_CACHE", str(home))
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.setattr(tempfile, "tempdir", str(home))
    for name, value in {"VERILATOR_ROOT": "/other", "MAKEFLAGS": "CXX=false", "CXXFLAGS": "--wrong"}.items():
        monkeypatch.setenv(name, value)
    try:
        tool = find_verilator()
        tool.env["PYTHONHOME"] = "/other"
        assert tool.executable.resolve().is_relative_to(home.resolve())
        assert "cache_hit" not in build_and_run(tool, home)
        assert "cache_miss" not in build_and_run(tool, home)
    finally:
        plain_name(conda.location("verilator")).unlink(missing_ok=True)
        plain_name(home).unlink(missing_ok=True)
        shutil.rmtree(home)


def test_warm_call_starts_no_process(monkeypatch):
    first = find_verilator()
    assert run([first.executable, "--version"], env=first.env, what="asking").split()[1] == first.version
    monkeypatch.setattr(subprocess, "Popen", None)
    assert find_verilator() == first
    assert cpu_identity() == cpu_identity()


def test_verilator_of_the_users_choice(monkeypatch):
    ours = find_verilator()
    monkeypatch.setenv("Q8MM_VERILATOR", str(ours.executable))
    theirs = find_verilator()
    assert (theirs.version, theirs.cxx, theirs.cflags) == (ours.version, ours.cxx, ours.cflags)
    assert theirs.identity != ours.identity


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo Verilator 5.006 2023-01-22", "5.006, which is too old"),
        ("echo hello", "not Verilator"),
        ("exit 3", "3"),
    ],
)
def test_unfit_verilator_on_another_platform_is_refused(tmp_path, monkeypatch, script, cause):
    (tmp_path / "verilator").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "verilator").chmod(0o755)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ToolError, match=cause):
        find_verilator()


def test_missing_verilator_is_not_replaced_by_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_VERILATOR", str(tmp_path / "typo"))
    with pytest.raises(ToolError, match=r"typo.*Q8MM_VERILATOR"):
        find_verilator()


@pytest.mark.parametrize("name", ["a b", "a#b", "a$b", "a:b", "it's (new)", "é"])
def test_plain_path_is_a_steady_link_that_comes_back(tmp_path, name):
    (tmp_path / name).mkdir()
    link = plain_path(tmp_path / name)
    link.unlink()
    assert plain_path(tmp_path / name) == link
    assert is_plain(link)
    assert link.samefile(tmp_path / name)
    link.unlink()


def test_failed_step_shows_its_first_error_and_not_the_whole_log():
    script = "print('noise\\n' * 999, 'a.cpp:1: error: the cause', '\\nmore' * 999); raise SystemExit(2)"
    with pytest.raises(BuildError, match=r"(?s)compiling failed with status 2.*the cause") as caught:
        run([sys.executable, "-c", script], what="compiling")
    assert len(str(caught.value).splitlines()) < 50


def test_step_that_cannot_start_is_a_tool_error(tmp_path):
    with pytest.raises(ToolError, match=r"linking failed.*typo"):
        run([tmp_path / "typo"], env=os.environ, what="linking")
