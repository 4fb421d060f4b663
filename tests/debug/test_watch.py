"""`q8mm timeline` and `q8mm trace`. Traces use the planted core, which is right for K from 32 to 256."""

import json

import matplotlib.image
import numpy as np
import pytest
import pywellen
from matplotlib.colors import to_rgb

import q8mm
from q8mm.commands.main import main
from q8mm.debug.picture import ACTIVITIES
from q8mm.debug.saved import save
from q8mm.debug.timeline import record
from q8mm.device.job import Job
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources
from support.operands import assert_same_bits, random_operands
from support.planted import plant

JOB = Job(*random_operands(np.random.default_rng(0), "q8_0", 40, 70, 256))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return "--config", "tiny", "--rtl", plant(tmp_path_factory.mktemp("planted"))


def command(capsys, *arguments):
    status = main([*map(str, arguments), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert status == (1 if report["failure"] else 0)
    return report


@pytest.mark.parametrize("config", ["tiny", "tiny,bandwidth=0.1"])
def test_sampling_changes_nothing_and_accounts_for_every_cycle(config):
    timeline = record(JOB, get_config(config), read_sources())
    with q8mm.Device(config) as device:
        result = device.run(JOB.w, JOB.x)
    assert_same_bits(timeline.ending.output, result.output)
    assert {"cycles": timeline.edges[-1], **timeline.totals} == vars(result.counters)
    assert all((counts >= 0).all() for counts in timeline.counts.values())
    shared_out = np.cumsum(sum(timeline.counts[name] for name in ACTIVITIES))
    assert np.abs(shared_out - timeline.edges[1:]).max() < 30  # The cycles that one sample takes.


def test_the_timeline_agrees_with_the_waves(planted, tmp_path, capsys):
    bins = command(capsys, "timeline", "8x40x256", *planted, "-o", tmp_path / "t.svg")["bins"]
    traced = command(capsys, "trace", "8x40x256", *planted, "-o", tmp_path / "t.fst")
    assert traced["ended"]
    waves = pywellen.Waveform(traced["waves"])
    valid, ready = (waves[f"TOP.m_axi_w{name}"].signal for name in ("valid", "ready"))
    times = [traced["start_time"] + 2 * cycle for cycle in range(traced["cycles"])]
    beats = np.cumsum([0, *(valid.value_at(time) & ready.value_at(time) for time in times)])
    assert beats[-1] == round(sum(bins["write_beats"])) == 8 * 40 * 4 // 8
    at_edges = beats[np.minimum(bins["edges"][1:], len(beats) - 1).astype(int)]
    assert np.abs(np.cumsum(bins["write_beats"]) - at_edges).max() < 15


def test_the_picture_shows_a_starved_array(tmp_path, capsys):
    path = save(tmp_path / "job", JOB, "tiny,bandwidth=0.1")
    report = command(capsys, "timeline", path, "-o", tmp_path / "new/t.png")
    assert report["config"] == "tiny,bandwidth=0.1"
    pixels = matplotlib.image.imread(tmp_path / "new/t.png")[..., :3]
    area = {name: (np.abs(pixels - to_rgb(c)).sum(-1) < 0.01).sum() for name, (_, c) in ACTIVITIES.items()}
    for name in ("load_stalls", "compute_cycles"):
        assert area[name] / sum(area.values()) == pytest.approx(report[name] / report["cycles"], abs=0.05)
    assert report["load_stalls"] > report["compute_cycles"]


@pytest.mark.parametrize("kind", ["floats", "q4_K", "mxfp4"])
def test_the_timeline_takes_streamed_floats_and_the_largest_and_oddest_blocks(kind, tmp_path, capsys):
    floats = Job.streaming(np.ones((9, 300), np.float32), exp=True, reduce="cumsum")
    job = [save(tmp_path / "job", floats, "small")] if kind == "floats" else ["3x5x512", "--format", kind]
    report = command(capsys, "timeline", *job, "--config", "small", "-o", tmp_path / "t.png")
    assert (report["failure"], report["format"]) == (None, None if kind == "floats" else kind)
    assert sum(report[name] for name in ACTIVITIES) == report["cycles"]


def test_a_window_holds_just_its_cycles(planted, tmp_path, capsys):
    window = "--start", 150_000, "--cycles", 300
    report = command(capsys, "trace", "512x512x256", *planted, *window, "-o", tmp_path / "t.fst")
    assert (report["start"], report["cycles"], report["ended"]) == (150_000, 300, False)
    clock = pywellen.Waveform(report["waves"])["TOP.clk_i"].tv[:]
    assert len(clock) == 2 * 300
    assert clock[0][0] == report["start_time"] + 2 * 150_000


def test_a_hang_leaves_readable_waves_and_a_timeline(planted, tmp_path, capsys):
    report = command(capsys, "trace", "2x2x0", *planted, "--start", -100, "-o", tmp_path / "t.fst")
    assert f"at cycle {report['start'] + 100}: hang" in report["failure"]
    waves = pywellen.Waveform(report["waves"])
    assert len(waves["TOP.clk_i"].tv) == 2 * 100
    assert [[value for _, value in waves[f"TOP.{name}"].tv[:]] for name in ("rst_ni", "irq_o")] == [[1], [0]]

    report = command(capsys, "timeline", "2x2x0", *planted, "-o", tmp_path / "t.png")
    assert "hang" in report["failure"]
    assert report["load_stalls"] > 0.99 * report["cycles"]


def test_a_wrong_result_fails_the_command(planted, tmp_path, capsys):
    assert main(["timeline", "1x2x288", *map(str, planted), "-o", str(tmp_path / "t.png")]) == 1
    assert "FAILED: 2 of 2 outputs differ" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("timeline 1x1x48", "K = 48"),
        ("timeline 1x1x32 --format q4_0", "lacks q4_0"),
        ("timeline 1000000x1000000x32", "the limit"),
        ("timeline 1x1x32 -o model.gguf", "must end in .png"),
        ("timeline 1x1", "there is no file 1x1"),
        ("trace 1x1x32 -o model.gguf", "must end in .fst"),
        ("trace 1x1x32 --cycles 0", "at least one cycle"),
        ("trace 1x1x32 --start 100000 -o t.fst", "before the window starts"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_file(
    planted, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert main([*arguments.split(), *map(str, planted)]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
