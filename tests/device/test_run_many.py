"""`Device.run_many`, and the queue behind it."""

import sys
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

import q8mm
from q8mm import Device, golden
from q8mm.device import cut, regmap, saved
from q8mm.device.driver import JobError
from support.operands import assert_same_bits, pruned_weights, random_operands
from support.planted import plant
from support.spy import CopyingPort, spied


@pytest.fixture
def rng():
    return np.random.default_rng(14)


@pytest.fixture(scope="module")
def tiny():
    with Device("tiny") as device:
        yield device


def on_cpu(*operands, **options):
    return q8mm.describe(*operands, backend="cpu", **options)


def raw(output):
    return output.data if isinstance(output, q8mm.QTensor) else output


def random_expressions(seed, matmul, config, count):
    """Each may read those before it, as its x, its sums or its addend."""
    rng, made = np.random.default_rng(seed), []
    for _ in range(count):
        floats = [e for e in made if not e.format]
        spec = q8mm.formats.FORMATS[rng.choice(config.formats)]
        w = random_operands(rng, spec, 1, 256, 256)[0]
        if "sparse" in config.features and rng.random() < 0.2:
            w = q8mm.compress(pruned_weights(rng, (256, 256), 0.5))

        def operand(share, floats=floats):
            earlier = floats and rng.random() < share
            return floats[rng.integers(len(floats))] if earlier else rng.standard_normal((2, 256))

        sums = operand(0.5) if "sums" in config.features and rng.random() < 0.3 else None
        e = matmul(w, operand(0.4), sums=sums)
        for kind in rng.integers(4, size=rng.integers(3)):
            e = e.add(operand(0.5)) if kind == 0 else (e.relu, e.silu, e.gelu)[kind - 1]()
        made.append(e.quantize() if rng.random() < 0.2 else e)
    return [made[index] for index in rng.permutation(count)[: count // 2 + 1]]


@pytest.mark.parametrize(("config", "stall"), [("tiny", 0), ("small", 0), ("small", 0.3)])
def test_any_graph_of_expressions_gives_the_bits_of_each_alone(config, stall):
    device, port = spied(config, stall=stall)
    for seed in range(6):
        result = device.run_many(random_expressions(seed, device.matmul, device.config, 8))
        alone = random_expressions(seed, on_cpu, device.config, 8)
        for output, expression in zip(result.output, alone, strict=True):
            assert_same_bits(raw(output), raw(expression.run().output))
        assert not port.held


def test_pairs_and_expressions_in_any_iterable(tiny, rng):
    w, x = random_operands(rng, "q8_0", 3, 32, 64)
    y, hidden = golden.matmul(w, x), tiny.matmul(w, x)
    result = tiny.run_many(iter([(w, x), [w, x[0]], hidden, tiny.matmul(w[:0], x), hidden]))
    assert [output.tobytes() for output in result.output] == [t.tobytes() for t in (y, y[0], y, y[:0], y)]
    assert (result.jobs, result.macs) == (4, 7 * 32 * 64)
    nothing = tiny.run_many([])
    assert (nothing.output, nothing.jobs, nothing.cycles, nothing.utilization) == ([], 0, 0, 0)


def test_a_bad_item_is_named_before_anything_runs(rng):
    device, port = spied("tiny")
    w, x = random_operands(rng, "q8_0", 2, 2, 64)
    for item, kind, message in [
        ((w, np.ones(32)), ValueError, "item 1: K differs"),
        ((w, x, x), TypeError, "item 1: this tuple is no expression and no pair"),
        (w, TypeError, "item 1: this QTensor"),
        (random_operands(rng, "q4_0", 2, 2, 64), ValueError, "item 1: .*lacks q4_0"),
    ]:
        with pytest.raises(kind, match=message):
            device.run_many([(w, x), item])
    assert not port.sent
    device.close()
    with pytest.raises(q8mm.Error, match="closed"):
        device.run_many([])


class QueueSpy(CopyingPort):
    """Notes the word `after` of each descriptor, queue by queue."""

    def __init__(self, config):
        self.queues = []
        super().__init__(q8mm.simulator.config.get_config(config))

    def attach(self, data, **options):
        self.last = data
        return super().attach(data, **options)

    def write_register(self, offset, value):
        if offset == regmap.QUEUE_COUNT.offset:
            self.queues.append(self.last.view(np.uint32).reshape(value, 32)[:, 21].tolist())
        super().write_register(offset, value)


def test_a_queue_waits_only_where_a_job_reads_another_and_ends_only_at_a_new_table(rng):
    port = QueueSpy("small")
    device = Device("small", open_port=lambda: port)
    w, x = random_operands(rng, "q8_0", 2, 32, 32)
    first, second = device.matmul(w, x), device.matmul(w, x)
    device.run_many([device.matmul(w, first), device.matmul(w, second), (w, x)])
    a, b, c, d = (device.matmul(w, x) for _ in range(4))
    device.run_many([a.silu(), b, c.silu(), d.gelu(), device.matmul(w, second.gelu())])
    assert port.queues == [[0, 0, 0, 1, 2], [0, 0, 0], [0, 0, 2]]


def test_workers_share_the_work_and_change_no_cycle(rng, monkeypatch):
    monkeypatch.setattr(cut, "_STARTS", 2)
    items = [random_operands(rng, "q8_0", m, 40, 256) for m in rng.integers(1, 9, 24)]
    results = []
    for workers in (1, 3):
        heard, threads = [], set()

        def advance(macs, heard=heard, threads=threads):
            heard.append(macs)
            threads.add(threading.get_ident())

        with Device("small", workers) as device:
            results.append(device.run_many(items, advance=advance))
        assert sum(heard) == pytest.approx(results[-1].macs)
        assert (len(threads) > 1) == (workers > 1)
    assert results[0].counters == results[1].counters
    for output, item in zip(results[1].output, items, strict=True):
        assert_same_bits(output, golden.matmul(*item))


@pytest.mark.parametrize("config", ["tiny", "small"])
def test_giving_up_leaves_the_device_usable(rng, config):
    def give_up(_):
        raise CancelledError

    items = [random_operands(rng, "q8_0", 2, 8, 64)] * 3
    with Device(config) as device:
        with pytest.raises(CancelledError):
            device.run_many(items, advance=give_up)
        assert_same_bits(device.run_many(items).output[2], golden.matmul(*items[2]))


def saved_job(folder):
    (path,) = folder.iterdir()
    return saved.load(path).job


@pytest.mark.parametrize("config", ["tiny", "small"])
def test_an_error_status_names_its_item_and_saves_its_job(rng, config, tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path))
    device, port = spied(config)
    items = [random_operands(rng, "q8_0", 1, 8 * n, 64) for n in range(1, 6)]
    port.inject_error(write=True, after=(8 + 16 + 24) * 4 // device.config.bus_bytes + 1)
    with pytest.raises(JobError, match=r"(?s)write_error.*1×32×64 q8_0 job of item 3.*--replay") as caught:
        device.run_many(items)
    assert (caught.value.item, saved_job(tmp_path).shape) == (3, (1, 32, 64))
    assert_same_bits(device.run_many(items).output[4], golden.matmul(*items[4]))


@pytest.mark.parametrize("config", ["tiny", pytest.param("tiny,features=queue", marks=pytest.mark.nightly)])
def test_a_hang_names_its_item_and_saves_its_job(rng, config, tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path / "failures"))
    items = [random_operands(rng, "q8_0", 2, 3, k) for k in (32, 64, 0)]
    with (
        Device(config, rtl=plant(tmp_path)) as device,
        pytest.raises(q8mm.RtlError, match=r"(?s)hang.*item 2"),
    ):
        device.run_many(items)
    assert saved_job(tmp_path / "failures").shape == (2, 3, 0)


def test_a_fault_that_needs_the_queue_is_not_put_down_to_one_job(rng, tmp_path, monkeypatch):
    class Faulty(QueueSpy):
        def wait(self, cycles):
            if self.queues:
                self.queues.clear()
                raise q8mm.RtlError("an assertion")
            return super().wait(cycles)

    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path))
    device = Device("small", open_port=lambda: Faulty("small"))
    with pytest.raises(q8mm.RtlError, match="an assertion\nA queue of 3 jobs failed, but each passes"):
        device.run_many([random_operands(rng, "q8_0", 1, 2, 32)] * 3)
    assert not list(tmp_path.iterdir())


def lines_run(action):
    """A measure of work that the machine's load cannot change."""
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("config", ["tiny", "small"])
@pytest.mark.parametrize("longer", ["matmul", "stage", "residual"])
def test_a_chain_takes_work_in_proportion_to_its_length(config, longer):
    w, zeros = q8mm.quantize(np.eye(32)), q8mm.quantize(np.zeros((32, 32)))
    extend = {
        "matmul": lambda h: device.matmul(w, h),
        "stage": lambda h: h.relu(),
        "residual": lambda h: h.add(device.matmul(zeros, h)),
    }[longer]

    def chain(length):
        h = device.matmul(w, np.ones(32))
        for _ in range(length):
            h = extend(h)
        assert h.run().output == pytest.approx(1, rel=0.1)

    with Device(f"{config},read_latency=1,write_latency=1") as device:
        assert lines_run(lambda: chain(400)) < 8.2 * lines_run(lambda: chain(50))


@pytest.mark.parametrize("config", ["tiny", "small"])
def test_a_longer_expression_continues_from_a_result_that_is_read(config, rng):
    w, x = q8mm.quantize(rng.standard_normal((32, 32)) / 8), rng.standard_normal((3, 32))
    with Device(config) as device:
        h, y = device.matmul(w, x), q8mm.matmul(w, x, backend="cpu")
        for _ in range(4):
            h, y = h.add(device.matmul(w, h)), y + q8mm.matmul(w, y, backend="cpu")
        result = device.run_many([h.max(), h.quantize(), h])
    assert result.macs == 5 * 3 * 32 * 32
    for output, wanted in zip(result.output, (y.max(1, keepdims=True), q8mm.quantize(y), y), strict=True):
        assert_same_bits(raw(output), raw(wanted))


@pytest.mark.parametrize("what", ["expression", "result"])
def test_numpy_and_comparisons_refuse_what_only_stands_for_an_array(tiny, rng, what):
    a, b = (tiny.matmul(*random_operands(rng, "q8_0", 2, 2, 32)) for _ in range(2))
    if what == "result":
        a, b = a.run(), b.run()
    checks = np.array_equal, np.allclose, np.testing.assert_array_equal, np.subtract
    for check in (*checks, lambda a, b: a == b, lambda a, b: a != b, lambda a, _: np.ones(2) == a):
        with pytest.raises(TypeError, match=r"is not an array: its values are in .*\.output"):
            check(a, b)
    with pytest.raises(TypeError, match="is not an array"):
        tiny.run(q8mm.quantize(np.eye(32)), [a])


def test_the_array_is_kept_busy_over_many_jobs(core, rng):
    assert core.run_many([random_operands(rng, "q8_0", 128, 256, 512)] * 16).utilization >= 0.98


def test_the_bus_is_kept_full_over_the_layers_of_a_small_model(core, rng):
    """Those of SmolLM2-135M, with one row."""
    layer = [(576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536)]
    items = [random_operands(rng, "q8_0", 1, n, k) for n, k in layer] * 4
    assert sum(w.nbytes for w, _ in items) >= 0.98 * core.run_many(items).cycles * core.config.bus_bytes


@pytest.mark.parametrize(("format", "k"), [("q8_0", 256), ("q4_K", 256), ("q8_0", 0)])
def test_counters_do_not_depend_on_what_the_core_ran_before(rng, format, k):
    operands, found = random_operands(rng, format, 2, 8, k), []
    with Device("default") as device:
        for before in ("q8_0", "q4_K", "q4_1"):
            device.run(*random_operands(rng, before, 2, 8, 256))
            found.append(device.run(*operands).counters)
    assert found[1:] == found[:-1]
