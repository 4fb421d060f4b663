"""`Device` through its public interface: bits, cycles, bad input, threads and interruptions."""

import itertools
import multiprocessing
import os
import signal
import threading
import tracemalloc
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm import Device, golden
from q8mm.device import cut
from q8mm.device.driver import JobError
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources
from support.operands import (
    VECTORS,
    WEIGHT_FORMATS,
    assert_same_bits,
    random_operands,
    vector_operands,
    whole_blocks,
)
from support.planted import plant

ODD = [
    "rows=1,cols=16,bus_bytes=4,tile_m=64,tile_n=32,chunk_blocks=4,formats=q8_0+q4_0+q5_1+mxfp4,features=",
    "rows=32,cols=2,bus_bytes=128,tile_m=32,tile_n=512,chunk_blocks=64,features=",
]


def nightly(*values):
    return pytest.param(*values, marks=pytest.mark.nightly)


def operands(m, n, k, format="q8_0"):
    return random_operands(np.random.default_rng((m, n, k)), format, m, n, whole_blocks(format, k))


def checked(device, *shape, format="q8_0"):
    w, x = operands(*shape, format)
    result = device.run(w, x)
    assert_same_bits(result.output, golden.matmul(w, x))
    return result


@pytest.fixture(scope="module")
def default():
    with Device("default", workers=2) as device:
        yield device


@pytest.fixture
def tiny():
    with Device("tiny") as device:
        yield device


@pytest.fixture(scope="module", params=["tiny", "default", nightly("large"), *map(nightly, ODD)])
def each(request):
    with Device(request.param) as device:
        assert device.config == get_config(request.param)
        yield device


def test_ggmls_recorded_answers(each):
    vectors = [vector for vector in VECTORS["dot"] if vector["format"] in each.config.formats]
    assert vectors
    for vector in vectors:
        w, x, expected = vector_operands(vector)
        assert_same_bits(each.run(w, x).output, expected)


def test_edge_tiles(each):
    config, formats = each.config, itertools.cycle(each.config.formats)

    def around(*edges):
        return sorted({size for t in edges for size in (1, t - 1, t, t + 1, 2 * t + 1)} - {0})

    for m, n in itertools.product(around(config.cols, config.tile_m), around(config.rows, config.tile_n)):
        checked(each, m, n, 32 if m * n > 5000 else 96, format=next(formats))
    for m, n in itertools.product(around(config.tile_m // 2), around(2 * config.tile_n, 3 * config.tile_n)):
        checked(each, m, n, 64, format=next(formats))
    for blocks in around(config.chunk_blocks):
        checked(each, config.cols + 1, config.rows + 2, 32 * blocks, format=next(formats))


def test_every_way_that_the_opening_chunks_can_end(each):
    for blocks in range(1, 2 * each.config.chunk_blocks + 9):
        checked(each, each.config.tile_m // 2 + 1, 33, 32 * blocks)


def test_nan_scales_beyond_the_edge_are_not_taken(each):
    w, x = operands(9, 9, 96)
    spoiled = [each.upload(q8mm.from_bytes(t.tobytes() + b"\xff" * 918, "q8_0", (18, 96))) for t in (w, x)]
    assert_same_bits(each.run(spoiled[0][:9], spoiled[1][:9]).output, golden.matmul(w, x))


def test_sizes_past_16_bits(each):
    for shape in (1, 65_537, 32), (65_537, 1, 32), (1, 1, 1 << 20):
        checked(each, *shape)


@pytest.mark.parametrize("shape", [(0, 5, 32), (3, 0, 32), (3, 5, 0), (0, 0, 0)])
def test_zero_sizes_are_as_in_numpy_and_the_next_job_is_right(each, shape):
    m, n, k = shape
    result = each.run(q8mm.quantize(np.ones((n, k))), np.ones((m, k)))
    assert_same_bits(result.output, np.zeros((m, n), np.float32))
    assert result.utilization == 0
    checked(each, 3, 5, 64)


def test_activations_of_any_type_and_layout(tiny):
    w, _ = operands(1, 7, 64)
    x = np.random.default_rng(0).standard_normal((2, 3, 64)).astype(np.float16)
    expected = golden.matmul(w, q8mm.quantize(x.reshape(6, 64))).reshape(2, 3, 7)
    forms = [x.astype(kind) for kind in ("f2", "f4", ">f4", "f8", np.longdouble)]
    forms += [np.asfortranarray(x), x.repeat(2, -1)[..., ::2], x.tolist(), q8mm.quantize(x)]
    for form in forms:
        assert_same_bits(tiny.run(w, form).output.reshape(6, 7), expected.reshape(6, 7))
        assert tiny.run(w, form).output.shape == (2, 3, 7)
    assert tiny.run(w, x[1, 2]).output.tobytes() == expected[1, 2].tobytes()
    assert_same_bits(tiny.run(w[::-2], q8mm.quantize(x)[::-1, 1]).output, expected[::-1, 1, ::-2].copy())


def test_bad_operands_are_refused_with_the_numbers(tiny):
    w, x = operands(2, 4, 64)
    for arguments, kind, message in [
        ((w, np.ones((2, 48))), ValueError, "64.* 48"),
        ((w, np.ones((2, 96))), ValueError, "64.* 96"),
        ((w, 1.0), ValueError, "scalar"),
        ((w, np.ones((2, 64), np.int8)), TypeError, "int8"),
        ((w, np.ones((2, 64), complex)), TypeError, "complex"),
        ((np.ones((4, 64)), x), TypeError, "QTensor"),
        ((w[0], x), ValueError, r"\(N, K\)"),
        (operands(2, 4, 64, "q4_0"), ValueError, "lacks q4_0"),
    ]:
        for method in (tiny.run, tiny.submit):
            with pytest.raises(kind, match=message):
                method(*arguments)
    with pytest.raises(ValueError, match="workers must be at least 1"):
        Device("tiny", 0)
    with pytest.raises(TypeError, match="workers must be an integer"):
        Device("tiny", 1.5)


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", "MNK")
def test_limits_are_refused_before_memory_is_taken(tiny, name):
    m, n, k = ((1 << 20) + 32 * (size == name) for size in "MNK")
    row = q8mm.quantize(np.zeros(k))
    w = q8mm.QTensor(row.spec, np.broadcast_to(row.data, (n, row.nbytes)))

    def refused():
        with pytest.raises(ValueError, match=f"{name} = 1048608 is over the core's limit"):
            tiny.run(w, np.broadcast_to(np.float32(1), (m, k)))

    assert peak_bytes(refused) < 1 << 20


def test_a_matmul_takes_no_more_memory_than_twice_its_result(default, monkeypatch):
    monkeypatch.setattr(cut, "_STARTS", 0.5)
    w, x = operands(1024, 1024, 32)
    assert peak_bytes(lambda: default.run(w, x)) < 2 * 4 * 1024 * 1024


def test_the_result_accounts_for_the_job(default):
    result = checked(default, 128, 256, 512)
    c = result.counters
    assert c.compute_cycles == result.macs / 2048
    assert result.cycles == c.compute_cycles + c.load_stalls + c.store_stalls + c.sum_stalls + c.idle_cycles
    assert result.utilization == c.compute_cycles / result.cycles >= 0.90
    assert result.bytes_read >= (128 + 256) * 16 * 34
    assert result.bytes_written == 128 * 256 * 4
    assert result.projected_seconds(250) == result.cycles / 250e6
    assert (result.jobs, result.config.name, result.rtl_hash) == (1, "default", read_sources().hash)


@pytest.mark.parametrize(
    ("format", "shape", "least"),
    [
        ("q8_0", (1024, 1024, 1024), 0.97),
        nightly("q8_0", (512, 1024, 14336), 0.97),
        *(nightly(format, (1024, 1024, 1024), 0.95) for format in ("q4_0", "q5_0", "q4_1", "q5_1")),
        *(nightly(format, (512, 1024, 4096), 0.88) for format in ("q3_K", "q6_K", "iq4_nl", "mxfp4")),
        *(nightly(format, (512, 1024, 4096), 0.80) for format in ("q4_K", "q5_K")),
        ("q8_0", (250, 1000, 2080), 0.88),
        ("q8_0", (240, 253, 1152), 0.96),  # Only if the opening chunks grow in steps.
        ("q8_0", (137, 577, 576), 0.88),
        *(("q8_0", (128, n, k), 0.88) for n, k in [(192, 576), (576, 576), (1536, 576), (576, 1536)]),
        nightly("q8_0", (128, 49152, 576), 0.88),
    ],
    ids=str,
)
def test_the_array_is_kept_busy(default, format, shape, least):
    assert checked(default, *shape, format=format).utilization >= least


@pytest.mark.parametrize(
    ("format", "n", "k"),
    [(format, 4096, 4096) for format in WEIGHT_FORMATS]
    + [(format, 1536, 576) for format in WEIGHT_FORMATS if whole_blocks(format, 576) == 576],
)
def test_one_row_keeps_the_bus_full_of_weights(default, format, n, k):
    cycles = checked(default, 1, n, k, format=format).cycles
    share = n * q8mm.formats.FORMATS[format].row_bytes(k) / (cycles * default.config.bus_bytes)
    assert share >= (0.93 if format == "q8_0" or k == 4096 else 0.90)


def test_the_memorys_settings_change_cycles_and_no_bit():
    def cycles(settings):
        with Device(f"tiny,{settings}") as device:
            return checked(device, 1, 1, 32).cycles, checked(device, 1, 64, 1024).cycles

    short, long = cycles("bandwidth=1")
    assert cycles("read_latency=164")[0] == cycles("write_latency=164")[0] == short + 100
    assert cycles("bandwidth=0.25")[1] == pytest.approx(4 * long, rel=0.05)
    assert cycles("outstanding=1")[1] > 1.5 * long
    assert cycles("read_latency=100000,write_latency=100000")[0] > 200_000  # Slow is no hang.


@pytest.mark.parametrize("config", ["default", "default,bandwidth=0.3"])
def test_workers_change_no_bit_and_no_cycle(monkeypatch, config):
    monkeypatch.setattr(cut, "_STARTS", 0.5)
    results = []
    for workers in (1, 2, 5):
        with Device(config, workers) as device:
            results.append(checked(device, 300, 520, 64))
    assert results[0].jobs == 4
    assert len({(result.jobs, result.counters) for result in results}) == 1


def test_cycles_do_not_depend_on_the_job_before():
    with Device("tiny,bandwidth=0.001") as device:
        assert checked(device, 1, 1, 32).counters == checked(device, 1, 1, 32).counters


def test_submit_runs_in_the_background_and_close_waits():
    w, xq = operands(8, 40, 256)
    x, go = xq.dequantize(), threading.Event()
    expected = golden.matmul(w, q8mm.quantize(x))
    with Device("tiny", 2) as device:
        futures = [device.submit(w, x, advance=lambda _: go.wait(60)) for _ in range(6)]
        x[...] = 0
        assert not any(future.done() for future in futures)
        go.set()
    for future in futures:
        assert_same_bits(future.result(0).output, expected)
    with pytest.raises(q8mm.Error, match="closed"):
        device.run(w, x)


def test_progress_adds_up_to_the_macs(default):
    heard = []
    result = default.run(*operands(256, 512, 2048), advance=heard.append)
    assert len(heard) > 3
    assert min(heard) >= 0
    assert sum(heard) == pytest.approx(result.macs)


def test_a_long_matmul_shows_a_bar_on_a_terminal(tiny, monkeypatch, capfd):
    monkeypatch.setattr("q8mm.device.device._LONG_MACS", 1 << 16)
    for name, value in ("TTY_COMPATIBLE", "1"), ("TTY_INTERACTIVE", "1"), ("TERM", "xterm"):
        monkeypatch.setenv(name, value)
    checked(tiny, 2, 2, 32)
    assert capfd.readouterr() == ("", "")
    checked(tiny, 8, 64, 128)
    out, err = capfd.readouterr()
    assert (out, "simulating 8×64×128" in err) == ("", True)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("submitted", [False, True])
def test_ctrl_c_ends_a_long_matmul_at_once(workers, submitted):
    w, x = operands(2048, 2048, 1024)
    heard, first = [], threading.Lock()

    def advance(macs):
        heard.append(macs)
        if len(heard) > 2 and first.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)

    device = Device("default", workers)
    if submitted:
        with pytest.raises(KeyboardInterrupt), device:
            future = device.submit(w, x, advance=advance)
        with pytest.raises(CancelledError):
            future.result(60)
    else:
        with pytest.raises(KeyboardInterrupt):
            device.run(w, x, advance=advance)
        checked(device, 9, 9, 64)
    # Work done, which load cannot change as it does time: a quarter of one of the four jobs at most.
    assert sum(heard) < 2**28 * workers
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("q8mm-part")]


def test_a_hang_raises_saves_its_job_and_leaves_the_device_usable(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path / "failures"))
    with Device("tiny", rtl=plant(tmp_path)) as device:
        for run in (device.run, lambda *both: device.submit(*both).result()):
            with pytest.raises(q8mm.RtlError, match=r"(?s)hang: .*q8mm-sim --replay"):
                run(*operands(2, 2, 0))
            checked(device, 3, 5, 64)
    assert len(list(Path(tmp_path / "failures").iterdir())) == 2


@pytest.mark.parametrize("name", ["read_error", "write_error"])
def test_a_bus_error_raises_under_auto_and_the_next_job_is_right(name):
    config = get_config("tiny")
    port = Simulator(build_library(config, read_sources()), config)
    with Device(config, open_port=lambda: port) as device:
        port.inject_error(write=name == "write_error", after=20)
        with pytest.raises(JobError, match=name):
            q8mm.matmul(*operands(40, 40, 64), min_macs=0, device=device)
        checked(device, 40, 40, 64)


def test_any_thread_may_open_run_and_close():
    with ThreadPoolExecutor(1) as other:
        device = other.submit(Device, "tiny", 2).result()
    with device, ThreadPoolExecutor(6) as threads:
        assert len(list(threads.map(lambda m: checked(device, m, 33, 96), range(1, 40)))) == 39


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_devices_close_in_either_order(order):
    devices = Device("tiny"), Device("tiny")
    devices[order[0]].close()
    checked(devices[order[1]], 3, 5, 64)
    devices[order[1]].close()
    devices[order[1]].close()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_fork_can_use_the_device_even_while_its_core_is_busy(tiny):
    w, x = operands(64, 64, 2048)
    busy, go = threading.Event(), threading.Event()
    future = tiny.submit(w, x, advance=lambda _: (busy.set(), go.wait(60)))
    assert busy.wait(60)

    def child():
        expected = checked(tiny, 3, 5, 64).output
        assert_same_bits(tiny.submit(*operands(3, 5, 64)).result().output, expected)
        tiny.close()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    go.set()
    assert process.exitcode == 0
    assert_same_bits(future.result().output, golden.matmul(w, x))
