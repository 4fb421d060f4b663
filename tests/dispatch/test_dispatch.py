"""The shim: routes, overrides, logging and fallback."""

import functools
import logging
import warnings

import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.dispatch import router
from q8mm.dispatch.router import Need, Router
from q8mm.dispatch.shim import dispatch
from support.operands import assert_same_bits, random_operands
from support.planted import plant


@pytest.fixture(autouse=True)
def _settings(monkeypatch):
    for name in ("BACKEND", "MIN_MACS", "CALIBRATION", "RTL"):
        monkeypatch.delenv(f"Q8MM_{name}", raising=False)
    monkeypatch.setenv("Q8MM_CONFIG", "default")


@pytest.fixture
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setenv("Q8MM_VERILATOR", str(tmp_path / "absent"))
    monkeypatch.setenv("Q8MM_CACHE", str(tmp_path / "cache"))
    yield
    assert not (tmp_path / "cache").exists()


def operands(m=4, n=5, k=64, format="q8_0"):
    return random_operands(np.random.default_rng(0), format, m, n, k)


@pytest.mark.parametrize(
    ("shape", "backend", "reason"),
    [
        ((64, 64, 64), "cpu", "below the threshold"),
        ((1, 4096, 4096), "cpu", "M = 1"),
        ((128, 256, 512), "rtl", "reaches the threshold"),
        ((1024, 1024, 1024), "rtl", "reaches the threshold"),
        ((2, 2048, 1024), "rtl", "4,194,304 MACs"),
        ((2, 2047, 1024), "cpu", "below the threshold"),
        ((2, 2**20 + 1, 32), "cpu", "over the core's limit"),
    ],
)
@pytest.mark.usefixtures("no_tools")
def test_routes_need_no_tool(shape, backend, reason):
    chosen = Router().predict(Need(shape, "q8_0"))
    assert chosen.backend == backend
    assert reason in chosen.reason


def test_the_rows_of_a_batch_count_together():
    w, _ = operands(1, 256, 512)
    assert [q8mm.route(w, np.ones((*rows, 512))).backend for rows in [(), (31,), (4, 8)]] == [
        "cpu",
        "cpu",
        "rtl",
    ]


def test_both_backends_give_the_same_bits_and_log_their_reason(caplog):
    w, x = operands(128, 256, 512, "q5_1")
    with caplog.at_level(logging.INFO, "q8mm.dispatch"):
        auto, cpu = dispatch(w, x), dispatch(w, x, backend="cpu")
    assert (auto.route.backend, auto.result.cycles > 0, cpu.result) == ("rtl", True, None)
    assert_same_bits(auto.output, cpu.output)
    assert_same_bits(auto.output, golden.matmul(w, x))
    assert caplog.messages == [
        f"128×256×512 q5_1 goes to rtl: {auto.route.reason}",
        "128×256×512 q5_1 goes to cpu: the backend is set to cpu",
    ]


def test_arguments_win_over_variables(monkeypatch):
    def backend(**options):
        outcome = dispatch(*operands(), **options)
        assert outcome.route == q8mm.route(*operands(), **options)
        assert (outcome.result is not None) == (outcome.route.backend == "rtl")
        return outcome.route.backend

    assert [backend(), backend(backend="rtl"), backend(min_macs=1280)] == ["cpu", "rtl", "rtl"]
    monkeypatch.setenv("Q8MM_MIN_MACS", "1e3")
    assert [backend(), backend(min_macs=1281)] == ["rtl", "cpu"]
    monkeypatch.setenv("Q8MM_BACKEND", " CPU")
    assert [backend(), backend(backend="auto")] == ["cpu", "rtl"]


def test_what_the_core_lacks_goes_to_the_cpu_unless_rtl_is_demanded(monkeypatch):
    monkeypatch.setenv("Q8MM_CONFIG", "tiny")
    w, x = operands(format="q4_0")
    outcome = dispatch(w, x, min_macs=0)
    assert (outcome.route.backend, outcome.route.cause) == ("cpu", "the core lacks q4_0")
    assert_same_bits(outcome.output, golden.matmul(w, x))
    with pytest.raises(ValueError, match="lacks q4_0"):
        q8mm.matmul(w, x, backend="rtl")


@pytest.mark.usefixtures("no_tools")
def test_with_no_simulator_auto_warns_once_and_rtl_raises():
    w, x = operands()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            assert_same_bits(q8mm.matmul(w, x, min_macs=0), golden.matmul(w, x))
    assert [(warning.category, warning.filename) for warning in caught] == [(RuntimeWarning, __file__)]
    assert q8mm.route(w, x, min_macs=0).cause == "no simulator"
    with pytest.raises(q8mm.ToolError, match="absent"):
        q8mm.matmul(w, x, backend="rtl")


@pytest.mark.usefixtures("no_tools")
@pytest.mark.filterwarnings("error")
def test_the_cpu_backend_needs_no_tool_and_no_rtl(monkeypatch):
    monkeypatch.setenv("Q8MM_BACKEND", "cpu")
    monkeypatch.setenv("Q8MM_RTL", "absent.f")
    w, x = operands(128, 256, 512)
    assert_same_bits(q8mm.matmul(w, x), golden.matmul(w, x))


def test_a_hang_raises_under_auto_every_time(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_CONFIG", "tiny")
    monkeypatch.setenv("Q8MM_RTL", str(plant(tmp_path)))
    for _ in range(2):
        with pytest.raises(q8mm.RtlError, match="hang"):
            q8mm.matmul(*operands(k=0), min_macs=0)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"backend": "gpu"}, ValueError, "auto, rtl, cpu"),
        ({"backend": 1}, TypeError, "backend is a name"),
        ({"min_macs": -1}, ValueError, "negative"),
        ({"min_macs": "many"}, TypeError, "min_macs must be an integer"),
        ({"device": "tiny"}, TypeError, "q8mm.Device"),
        ({"policy": "adaptive"}, TypeError, "decide"),
        ({"backnd": "rtl"}, TypeError, "backnd"),
    ],
)
def test_bad_options_are_named(options, kind, message):
    for function in (q8mm.matmul, q8mm.route):
        with pytest.raises(kind, match=message):
            function(*operands(), **options)


@pytest.mark.parametrize("name", ["Q8MM_BACKEND", "Q8MM_MIN_MACS"])
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "nonsense")
    with pytest.raises(ValueError, match=name):
        q8mm.matmul(*operands())


def test_a_policy_cannot_route_to_nowhere():
    with pytest.raises(ValueError, match="'RTL'"):
        q8mm.Route("RTL", "a reason", "a cause")


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
@pytest.mark.parametrize(
    "call", [q8mm.matmul, lambda *given, **options: q8mm.describe(*given, **options).run()]
)
def test_x_is_converted_once_and_the_policy_asked_once(monkeypatch, backend, call):
    monkeypatch.setenv("Q8MM_CONFIG", "tiny")
    seen = []

    class Watched:
        def __array__(self, dtype=None, copy=None):
            seen.append("converted")
            return np.ones((4, 64))

        def decide(self, *_):
            seen.append("routed")
            return q8mm.Route(backend, "a reason", "a cause")

    call(operands()[0], Watched(), policy=Watched())
    assert seen == ["converted", "routed"]


def test_a_core_that_turns_out_to_lack_a_format_leaves_it_to_the_cpu(monkeypatch):
    """So it is with a copy of older RTL, whose registers report less than the configuration asks for."""
    monkeypatch.setenv("Q8MM_CONFIG", "tiny")
    monkeypatch.setattr(router, "get_config", q8mm.Config)
    monkeypatch.setattr(router, "_shared", functools.cache(router._SharedDevice))
    w, x = operands(k=256, format="Q6_K")
    assert q8mm.route(w, x, min_macs=0).backend == "rtl"
    outcome = dispatch(w, x, min_macs=0)
    assert outcome.route == q8mm.route(w, x, min_macs=0)
    assert outcome.route.cause == "the core lacks q6_K"
    assert_same_bits(outcome.output, golden.matmul(w, x))
    with pytest.raises(ValueError, match="lacks q6_K"):
        q8mm.matmul(w, x, backend="rtl")
