"""The adaptive policy, its calibration and its file."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.bench.calibrate import calibrate
from q8mm.commands.main import main
from q8mm.debug.samples import random_floats, random_job
from q8mm.dispatch.adaptive import Adaptive, Costs, Grid, Hardware
from q8mm.dispatch.router import Need, Router
from q8mm.dispatch.shim import dispatch
from q8mm.simulator.config import WEIGHT_FORMATS
from support.operands import assert_same_bits

SAMPLE = Path(__file__).parents[1] / "data/calibration-v1.json"
AXES = (1, 8, 128), (8, 512), (32, 256, 2048)


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("Q8MM_BACKEND", "Q8MM_MIN_MACS", "Q8MM_CALIBRATION", "Q8MM_CONFIG"):
        monkeypatch.delenv(name, raising=False)


def grid(axes, cost):
    return Grid(axes, tuple(cost(*sizes) for sizes in product(*axes)))


def route_shape(shape, format, **options):
    return Router(**options).predict(Need(shape, format))


def known(**hardware):
    """A CPU of 1 GMAC/s, a quantiser of 1 ns a value, and a core of 100 MACs a cycle."""
    costs = Costs(
        grid(AXES, lambda m, n, k: m * n * k / 1e9),
        grid(AXES[::2], lambda m, k: m * k / 1e9),
        grid(AXES, lambda m, n, k: m * n * k / 100),
    )
    return Adaptive("made up", "none", Hardware(**{"clock_mhz": 100, **hardware}), {"q8_0": costs})


def test_a_grid_is_exact_for_a_cost_that_is_linear_in_each_size():
    def cost(m, n, k):
        return 7 + 3 * n * k + 2 * m * k + m * n * k

    table = grid(AXES, cost)
    for shape in np.random.default_rng(0).integers((1, 8, 32), (129, 513, 2049), (200, 3)).tolist():
        assert table.at(*shape) == pytest.approx(cost(*shape))
    assert table.at(256, 1, 4096) == 4 * cost(128, 8, 2048)


def test_the_projection_adds_quantising_launch_transfer_and_cycles():
    cpu, projected = known(launch_us=5, link_gb_s=2).seconds(10, 100, 320, "q8_0")
    assert cpu == pytest.approx(3.2e-6 + 320e-6)
    assert projected == pytest.approx(3.2e-6 + 5e-6 + (10 * 340 + 10 * 400) / 2e9 + 32e-6)


@pytest.mark.parametrize("slower", [{"clock_mhz": 5}, {"launch_us": 400}, {"link_gb_s": 0.01}])
def test_each_cost_of_the_hardware_can_send_a_matmul_to_the_cpu(slower):
    assert known().decide(10, 100, 320, "q8_0").backend == "rtl"
    assert known(**slower).decide(10, 100, 320, "q8_0").cause == "the CPU is faster"


def test_what_is_empty_or_not_calibrated_stays_on_the_cpu():
    assert known(launch_us=0).decide(0, 512, 512, "q8_0").backend == "cpu"
    assert known().decide(512, 512, 512, "q4_0").cause == "not calibrated"


def test_it_is_opt_in_by_argument_or_variable(tmp_path, monkeypatch):
    vector = 1, 4096, 4096
    assert route_shape(vector, "q8_0").backend == "cpu"
    assert route_shape(vector, "q8_0", policy=known()).backend == "rtl"
    known().save(tmp_path / "c.json")
    monkeypatch.setenv("Q8MM_CALIBRATION", str(tmp_path / "c.json"))
    assert route_shape(vector, "q8_0") == known().decide(*vector, "q8_0")
    assert route_shape(vector, "q8_0", min_macs=0).cause == "M < 2"
    assert route_shape(vector, "q8_0", backend="cpu").backend == "cpu"
    known(clock_mhz=1).save(tmp_path / "c.json")
    assert route_shape(vector, "q8_0").cause == "the CPU is faster"
    monkeypatch.setenv("Q8MM_MIN_MACS", "1")
    with pytest.raises(ValueError, match="not both"):
        route_shape(vector, "q8_0")


def test_a_calibration_predicts_cycles_and_its_routes_change_no_bit(tmp_path, capsys):
    assert main(["bench", "--config=tiny", "--clock-mhz=100", f"--calibrate={tmp_path}/c.json"]) == 0
    assert "Q8MM_CALIBRATION" in capsys.readouterr().out
    policy = Adaptive.load(tmp_path / "c.json")
    assert (policy.config, policy.hardware) == ("tiny", Hardware(100))
    with q8mm.Device("tiny") as device:
        for shape in ((1, 1000, 576), (50, 200, 96), (200, 40, 320)):
            w, x = random_job(shape, "q8_0").w, random_floats(shape[0], shape[2])
            fast, slow = (
                dispatch(w, x, device=device, policy=replace(policy, hardware=hardware))
                for hardware in (Hardware(1e9, 0, 1e9), Hardware(1e-6))
            )
            assert (fast.route.backend, slow.route.backend) == ("rtl", "cpu")
            assert_same_bits(fast.output, slow.output)
            assert policy.costs["q8_0"].cycles.at(*shape) == pytest.approx(fast.result.cycles, rel=0.1)


def test_all_formats_are_calibrated_and_saved_whole(tmp_path):
    with q8mm.Device("default") as device:
        policy = calibrate(device, Hardware(250), ((1,), (64,), (256,)))
    assert tuple(policy.costs) == WEIGHT_FORMATS
    assert policy.costs["q4_0"].cycles.values < policy.costs["q8_0"].cycles.values
    policy.save(tmp_path / "c.json")
    assert Adaptive.load(tmp_path / "c.json") == policy


def test_the_first_version_of_the_file_keeps_its_routes():
    policy = Adaptive.load(SAMPLE)
    assert policy.decide(1024, 1024, 1024, "q4_K").cause == "not calibrated"
    assert (
        policy.decide(1024, 1024, 1024, "q8_0").reason
        == "the CPU takes 96,570 µs, and tiny at 100 MHz a projected 171,557 µs"
    )
    assert (
        Adaptive.load(SAMPLE, clock_mhz=1000).decide(1, 4096, 4096, "q8_0").reason
        == "the CPU takes 10,017 µs, and tiny at 1000 MHz a projected 2,497 µs"
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:100], "no usable calibration"),
        (lambda text: "[]", "not made by"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
        (lambda text: text.replace('"hardware"', '"other"'), "lacks 'hardware'"),
        (lambda text: text.replace('"values": [', '"values": [1, '), "do not fill"),
        (lambda text: text.replace("[1, 8,", "[8, 1,"), "rise"),
        (lambda text: json.dumps(json.loads(text) | {"hardware": {"clock_mhz": -1}}), "above 0"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, damage, message):
    (tmp_path / "c.json").write_text(damage(SAMPLE.read_text()))
    with pytest.raises(ValueError, match=message):
        Adaptive.load(tmp_path / "c.json")


def test_a_missing_file_is_an_error_and_no_silent_threshold(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_CALIBRATION", str(tmp_path / "gone.json"))
    with pytest.raises(ValueError, match=r"gone\.json: No such file"):
        route_shape((1, 1, 32), "q8_0")
