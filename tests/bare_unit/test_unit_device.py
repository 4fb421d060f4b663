"""A pipelined unit of several lanes, in another format, behind the benches, `Device` and the commands."""

import json
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.commands.main import main
from q8mm.formats.samples import SCALES, random_tensor
from q8mm_tb import cli, shapes
from q8mm_tb.api import Run, simulate

PIPELINED = Path(__file__).parents[1] / "data/pipelined_unit/unit.f"
ROWS, COLS, TURNS, LATENCY = 3, 2, 3, 4


@pytest.fixture(scope="module")
def unit():
    with q8mm.Device(workers=2, rtl=PIPELINED) as device:
        yield device


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def operands(rng, m, n, k, scales="ordinary"):
    return random_tensor(rng, "q4_0", (n, k), scales), random_tensor(rng, "q8_0", (m, k), scales)


def test_the_benches_and_the_shapes_pass(monkeypatch, capsys):
    monkeypatch.setattr(shapes, "SHAPES", ((8, 8, 64), (128, 128, 256)))
    assert cli.main(["--rtl", str(PIPELINED), "--shapes"]) == 0
    out = capsys.readouterr().out
    assert "18 passed on unit,rows=3,cols=2,formats=q4_0" in out
    assert out.count("equal in every bit") == 3


def test_a_unit_that_ignores_the_turns_fails(tmp_path):
    (tmp_path / "wrong.f").write_text(
        f"-y {PIPELINED.parent / 'lib'} {PIPELINED.parent / 'float_pkg.sv'} u.sv"
    )
    text = PIPELINED.with_name("q8mm_unit.sv").read_text()
    (tmp_path / "u.sv").write_text(text.replace("Turns", "Rounds"))
    (tmp_path / "quants.hex").write_bytes(PIPELINED.with_name("quants.hex").read_bytes())
    with pytest.raises(q8mm.RtlError, match=r"outputs differ in 3×5×96 q4_0"):
        simulate(Run("smoke", rtl="wrong.f")).check()


def test_any_shape_has_ggmls_bits_in_the_units_own_cycles(unit):
    rng = np.random.default_rng(1)
    for case in range(60):
        m, n, blocks = rng.integers(1, (7, 14, 6)).tolist()
        w, x = operands(rng, m, n, 32 * blocks, SCALES[case % len(SCALES)])
        result = unit.run(w, x)
        assert q8mm.compare(w, x, result.output)
        rounds = -(-(-(-m // COLS) * -(-n // ROWS)) // TURNS)
        assert result.cycles == rounds * TURNS * blocks + LATENCY
        assert (result.counters.idle_cycles, result.bytes_read) == (LATENCY, 0)


@pytest.mark.parametrize("shape", [(0, 4, 32), (3, 0, 32), (3, 4, 0)])
def test_an_empty_job_takes_no_cycles(unit, shape):
    result = unit.run(*operands(np.random.default_rng(2), *shape))
    assert (result.cycles, result.output.tobytes()) == (0, bytes(4 * shape[0] * shape[1]))


def test_views_uploads_many_jobs_and_stages_on_the_host(unit):
    rng = np.random.default_rng(3)
    (w, x), (second, _) = operands(rng, 10, 128, 96), operands(rng, 1, 5, 64)
    w, x, bias = w[::-2], x[1::3], rng.standard_normal(64, np.float32)
    hidden = unit.matmul(unit.upload(w), x).add(bias).relu()
    result = unit.run_many([(w, x), unit.matmul(second, hidden)])
    y = q8mm.matmul(w, x, backend="cpu")
    assert np.array_equal(result.output[0], y)
    assert np.array_equal(result.output[1], q8mm.matmul(second, np.maximum(y + bias, 0), backend="cpu"))
    assert result.jobs == 3


def test_only_the_clock_of_a_configuration_applies():
    with q8mm.Device("large,clock_mhz=500,cores=2,memory=hbm2", rtl=PIPELINED) as device:
        result = device.run(*operands(np.random.default_rng(4), COLS, ROWS * TURNS, 32))
    assert result.projected_seconds() == (TURNS + LATENCY) / 500e6


def test_what_the_unit_lacks_is_refused_or_stays_on_the_cpu(unit):
    w, x = q8mm.quantize(np.ones((4, 32)), "q8_0"), np.ones((2, 32))
    with pytest.raises(ValueError, match="lacks q8_0: it has q4_0"):
        unit.run(w, x)
    assert q8mm.route(w, x, device=unit, min_macs=0).backend == "cpu"


@pytest.mark.parametrize(
    "command",
    [
        "soak --jobs 200",
        "bench utilization --max-size 64",
        "timeline 8x64x256",
        "trace 8x64x256",
        "synth --quick",
    ],
    ids=lambda command: command.split()[0],
)
def test_commands_report_on_the_unit(unit, capsys, command):
    assert main([*command.split(), "--rtl", str(PIPELINED), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["config"], report["rtl_hash"]) == (unit.config.name, unit.rtl_hash)
