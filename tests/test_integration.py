"""What an integrator meets: parameters, FuseSoC, the C header, a changed core and another port."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.dispatch.shim import dispatch
from q8mm.errors import BuildError
from q8mm.formats import FORMATS
from q8mm.simulator.config import CONFIGS, FEATURES
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm.simulator.top import CORE_TOP
from q8mm.tools.paths import build_folder
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator
from q8mm_tb.api import Run, simulate
from support.operands import assert_same_bits, random_operands
from support.planted import plant, shell

ROOT = Path(__file__).parents[1]
TINY = CONFIGS["tiny"]
SIZES = {
    "rows": "Rows",
    "cols": "Cols",
    "bus_bytes": "BusBytes",
    "tile_m": "TileM",
    "tile_n": "TileN",
    "chunk_blocks": "ChunkBlocks",
}


def example(heading, language):
    """The first block under a heading of the pages on configurations and whole cores."""
    page = "".join(
        (ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("configurations", "whole-cores")
    )
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", page, re.DOTALL)[1]


def legal_values(field):
    values = []
    for value in range(1, 2049):  # A bus of no bytes means a bare unit.
        with suppress(ValueError):
            values.append(getattr(replace(TINY, **{field: value}), field))
    return values


def elaborate(parameters):
    verilator, sources = find_verilator(), read_sources()
    options = [f"-G{name}={value}" for name, value in (TINY.parameters | parameters).items()]
    command = [verilator.executable, "--lint-only", "-Wno-lint", "-Wno-MULTIDRIVEN", "--top-module", CORE_TOP]
    command += ["--unroll-count", "2", *options, *sources.arguments()]
    done = subprocess.run(command, cwd=sources.root, env=verilator.env, capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize("end", [0, pytest.param(-1, marks=pytest.mark.nightly)], ids=["least", "most"])
def test_the_rtl_takes_the_limits_of_config(end):
    assert elaborate({name: legal_values(field)[end] for field, name in SIZES.items()}) == (0, "")


@pytest.mark.parametrize("field", SIZES)
def test_an_illegal_size_stops_elaboration_with_the_limits_of_config(field):
    least, second, *_, most = legal_values(field)
    for value in (least // 2, least + second, 2 * most):
        status, log = elaborate({SIZES[field]: value})
        assert status
        if value:  # Verilator may first trip over an array of no elements.
            assert f"{SIZES[field]} must be a power of two from {least} to {most}" in log, value


@pytest.mark.parametrize("formats", [("q4_0",), ("q8_0", "q8_1")])
def test_illegal_formats_stop_elaboration_and_config_alike(formats):
    status, log = elaborate({"Formats": sum(1 << FORMATS[name].ggml_type for name in formats)})
    assert status
    assert "Formats must have Q8_0" in log
    with pytest.raises(ValueError, match="formats must have q8_0"):
        replace(TINY, formats=formats)


def test_a_type_that_the_core_lacks_stops_elaboration():
    assert "Formats must have Q8_0" in elaborate({"Formats": 1 << 10 | 1 << 8})[1]  # 10 is Q2_K.


def test_a_feature_that_config_lacks_stops_elaboration():
    assert elaborate({"Features": (1 << len(FEATURES)) - 1}) == (0, "")
    status, log = elaborate({"Features": 1 << len(FEATURES)})
    assert status
    assert "Features may have only" in log


@pytest.fixture
def fusesoc():
    """`fusesoc(target, core, *options)` runs it beside a copy of our RTL, in `fusesoc.folder`."""
    with build_folder() as folder:
        shutil.copytree(shipped_rtl(), folder / "rtl")
        env = find_verilator().env | {f"XDG_{kind}_HOME": str(folder) for kind in ("CACHE", "CONFIG", "DATA")}

        def run_target(target, *words):
            command = [sys.executable, "-m", "fusesoc.main", "--cores-root", ".", "run", "--target", target]
            return run([*command, *words], cwd=folder, env=env, what="running FuseSoC")

        run_target.folder = folder
        yield run_target


def test_fusesoc_lints_the_core_and_passes_parameters_on(fusesoc):
    options = [f"--{name}={value}" for name, value in (TINY.parameters | {"Formats": 0x100}).items()]
    fusesoc("lint", "q8mm", *options)
    with pytest.raises(BuildError, match="Rows must be a power of two"):
        fusesoc("lint", "q8mm", *options, "--Rows=3")
    with pytest.raises(BuildError, match="Formats must have"):  # So its high half arrives.
        fusesoc("lint", "q8mm", *options, f"--Formats={1 << 40 | 0x100}")


def test_a_core_that_depends_on_ours_gets_the_waivers(fusesoc):
    (fusesoc.folder / "mine.core").write_text(
        """CAPI=2:
name: ::mine:0
filesets: {ours: {depend: [q8mm]}}
parameters:
  Rows: {datatype: int, paramtype: vlogparam, default: 1}
  Cols: {datatype: int, paramtype: vlogparam, default: 1}
targets:
  lint:
    filesets: [ours]
    toplevel: q8_0_matmul
    parameters: [Rows, Cols]
    flow: lint
    flow_options: {tool: verilator, verilator_options: [-Wall]}
"""
    )
    fusesoc("lint", "mine")


@pytest.mark.nightly
def test_fusesoc_simulates_a_job_and_fails_on_a_wrong_result(fusesoc):
    assert "PASS" in fusesoc("sim", "q8mm", "--Cols=2")
    bench = fusesoc.folder / "rtl/sim/q8mm_smoke.sv"
    bench.write_text(bench.read_text().replace("int dot = 0", "int dot = 1"))
    with pytest.raises(BuildError, match=r"q8mm_smoke.sv:\d+: Verilog \$stop"):
        fusesoc("sim", "q8mm", "--Cols=2")


def run_c_driver(*shape, **variables):
    command = [sys.executable, ROOT / "examples/run_driver.py", *map(str, shape)]
    env = os.environ | {"Q8MM_CONFIG": "tiny", **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_the_c_driver_runs_a_matmul():
    done = run_c_driver(3, 37, 320)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"bit-exact, in (\d+) ", done.stdout)[1]) > 3 * 37 * 320 / TINY.macs_per_cycle


def test_the_c_driver_overlaps_jobs_through_the_queue():
    done = run_c_driver(3, 37, 320, Q8MM_CONFIG="small")
    assert done.returncode == 0, done.stderr
    one, four = map(int, re.findall(r"bit-exact, in (\d+) ", done.stdout))
    assert "4 of them through the queue" in done.stdout
    assert 2 * one < four < 4 * one - 300


def test_the_c_driver_reports_an_error_status():
    done = run_c_driver(1, (1 << 20) + 1, 32)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "the driver returned 1")


def test_changed_cores_run_behind_the_shim(tmp_path, monkeypatch):
    w, x = random_operands(np.random.default_rng(1), "q8_0", 2, 70, 544)
    expected = q8mm.matmul(w, x, backend="cpu")
    monkeypatch.setenv("Q8MM_CONFIG", "tiny,read_latency=2000")  # So slow that a smaller buffer shows.
    shipped = dispatch(w, x, backend="rtl").result

    wrong = plant(tmp_path)
    monkeypatch.setenv("Q8MM_RTL", str(wrong))
    assert (q8mm.matmul(w, x, backend="rtl") != expected).mean() > 0.9

    copying = shell(example("Bring your own core", "sh"), tmp_path)
    assert copying.returncode == 0, copying.stdout
    monkeypatch.setenv("Q8MM_RTL", str(tmp_path / "build/mine/q8mm.f"))
    right = dispatch(w, x, backend="rtl").result
    assert_same_bits(right.output, expected)
    assert right.rtl_hash == read_sources().hash != shipped.rtl_hash
    assert right.cycles > shipped.cycles


def test_a_port_needs_only_its_six_methods():
    names = {}
    exec(example("Put a board behind the driver", "python"), names)
    assert_same_bits(names["y"], q8mm.matmul(names["w"], names["x"], backend="cpu"))


@pytest.mark.nightly
def test_a_wider_array_is_faster_and_larger(tmp_path, smollm2):
    (tmp_path / "smollm2-q8_0.gguf").symlink_to(smollm2("q8_0"))
    done = shell(example("Change the array's shape", "sh"), tmp_path)
    assert done.returncode == 0, done.stdout
    narrow, wide = map(int, re.findall(r"^DSPs +(\d+)", done.stdout, re.MULTILINE))
    assert wide > 1.8 * narrow
    prefill = re.search(r"^Prefill: projected tokens/s +([\d.]+) +([\d.]+)", done.stdout, re.MULTILINE)
    assert float(prefill[2]) > 1.6 * float(prefill[1])


@pytest.mark.nightly
def test_a_core_with_packed_products_passes_the_benches(tmp_path):
    (tmp_path / "packed.f").write_text(f"-GPackProducts=1\n-F '{shipped_rtl() / 'q8mm.f'}'\n")
    assert read_sources(tmp_path / "packed.f").overrides == ("PackProducts=1",)
    tests = "directed.every_format,directed.every_pair_of_corner_scales,directed.edge_tiles"
    simulate(Run(tests, "tiny", tmp_path / "packed.f", folder=tmp_path / "run")).check()
