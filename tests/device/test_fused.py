"""Stages, continued sums, chains and uploads, against plain NumPy and ggml's own kernels."""

import gc

import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.device import cut
from q8mm.formats import FORMATS
from q8mm.golden import fitting
from support.operands import (
    WEIGHT_FORMATS,
    any_floats,
    assert_same_bits,
    pruned_weights,
    random_operands,
    whole_blocks,
)
from support.spy import spied

pytestmark = pytest.mark.filterwarnings("error")
quietly = np.errstate(all="ignore")


@pytest.fixture(scope="module")
def tiny():
    with q8mm.Device("tiny") as device:
        yield device


def on_cpu(*operands, **options):
    return q8mm.describe(*operands, backend="cpu", **options)


@pytest.fixture(params=["core", "cpu"])
def matmul(request):
    return on_cpu if request.param == "cpu" else request.getfixturevalue("core").matmul


@pytest.fixture
def rng():
    return np.random.default_rng(8)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def weights(rng, n, k, format="q8_0"):
    return q8mm.quantize(floats(rng, n, k) / 8, format)


def starting_from(matmul, values):
    """An expression whose sums are exactly these."""
    m, n = values.shape
    return matmul(q8mm.quantize(np.empty((n, 0))), np.empty((m, 0)), sums=values)


@quietly
def naive_sums(w, x, start):
    y = start.copy()
    for w_block, x_block in zip(w.blocks.T, x.blocks.T, strict=True):
        dots = x_block["qs"].astype(np.int32) @ w_block["qs"].astype(np.int32).T
        y += dots.astype(np.float32) * np.outer(
            x_block["d"].astype(np.float32), w_block["d"].astype(np.float32)
        )
    return y


@quietly
def naive_lookup(table, x):
    starts = [2.0 ** (line // 8 - 4) * (1 + line % 8 / 8) for line in range(1, 64)]
    line = np.searchsorted(starts, np.abs(x), side="right") + 64 * np.signbit(x)
    return table[line, 0] * x + table[line, 1]


def naive_relu(y):
    return np.where(y == -np.inf, np.float32(np.nan), np.where(y <= 0, np.float32(0), y))


def random_stages(rng, expression, y, count):
    """A longer expression, and its value."""
    for kind in rng.integers(4, size=count):
        if kind < 2:
            addend = floats(rng, *y.shape[-1 if kind else 0 :])
            expression, y = expression.add(addend), y + addend
        elif kind == 2:
            expression, y = expression.relu(), naive_relu(y)
        else:
            table = floats(rng, 128, 2)
            expression, y = expression.lookup(table), naive_lookup(table, y)
    return expression, y


@pytest.mark.parametrize("where", ["core", "tiny", "cpu"])
def test_any_order_of_stages_gives_the_same_bits(request, ggml, rng, where):
    matmul = on_cpu if where == "cpu" else request.getfixturevalue(where).matmul
    for _ in range(40):
        quantizes = rng.random() < 0.5
        m, n, k = rng.choice([1, 7, 9, 33, 129]), rng.choice([1, 31, 65, 129]), 32 * rng.integers(1, 4)
        format = "q8_0" if where == "tiny" else rng.choice(WEIGHT_FORMATS)
        w, x = random_operands(rng, format, m, -(-n // 32) * 32 if quantizes else n, whole_blocks(format, k))
        expression, y = random_stages(rng, matmul(w, x), ggml.matmul(w, x), rng.integers(6))
        if quantizes:
            assert_same_bits(expression.quantize().run().output.data, ggml.quantize(y, "q8_0").data)
        else:
            assert_same_bits(expression.run().output, y)


def test_stages_in_the_cores_order_are_one_job_and_others_are_split(core, tiny, rng):
    w, x, bias = weights(rng, 64, 64), floats(rng, 4, 64), floats(rng, 64)
    fused = core.matmul(w, x).add(bias).relu().silu().quantize().run()
    assert (fused.jobs, fused.macs) == (1, 4 * 64 * 64)
    assert fused.bytes_written < core.run(w, x).bytes_written
    assert core.matmul(w, x).relu().add(bias).add(bias).quantize().run().jobs == 3
    assert tiny.matmul(w, x).relu().add(bias).quantize().run().counters == tiny.run(w, x).counters


def test_bias_silu_and_quantise_cost_at_most_5_percent(core, ggml, rng):
    w, x, bias = weights(rng, 1536, 576), floats(rng, 128, 576), floats(rng, 1536)
    bare, fused = core.run(w, x), core.matmul(w, x).add(bias).silu().quantize().run()
    assert fused.cycles <= 1.05 * bare.cycles
    y = naive_lookup(fitting.preset(fitting.silu), ggml.matmul(w, ggml.quantize(x, "q8_0")) + bias)
    assert_same_bits(fused.output.data, ggml.quantize(y, "q8_0").data)


def test_describing_runs_nothing_and_keeps_its_operands(rng):
    device, port = spied()
    w, x, bias = weights(rng, 32, 32), floats(rng, 2, 3, 32), floats(rng, 32)
    expected = q8mm.matmul(w, x, backend="cpu") + bias
    before = port.cycle
    first = device.matmul(w, x).add(bias)
    longer = first.relu()
    x[...], bias[...] = 0, 0
    assert (port.cycle, repr(longer)) == (before, "Expression(6×32×32, add, relu)")
    for _ in range(2):
        assert_same_bits(first.run().output, expected)
    assert longer.quantize().run().output.shape == (2, 3, 32)
    assert device.matmul(w, x[0, 0]).add(bias).quantize().run().output.shape == (32,)


def test_stages_take_any_ieee_value(matmul, rng):
    a, b = any_floats(rng, 2, 33, 1000)
    b[:8] = (a[:8].view(np.uint32) ^ 0x80000000 | rng.integers(4, size=(8, 1000), dtype=np.uint32)).view("f4")
    table = any_floats(rng, 128, 2)
    with np.errstate(all="ignore"):
        total, biased = a + b, a + b[9]
    assert (np.isinf(total) & np.isfinite(a) & np.isfinite(b)).any()
    start = starting_from(matmul, a)
    assert_same_bits(start.run().output, a)
    assert_same_bits(start.add(b).run().output, total)
    assert_same_bits(start.add(b[9]).run().output, biased)
    assert_same_bits(start.relu().run().output, naive_relu(a))
    assert_same_bits(start.lookup(table).run().output, naive_lookup(table, a))


def test_quantise_equals_ggml_over_all_magnitudes_and_on_ties(matmul, ggml, rng):
    y = floats(rng, 40, 64, 32) * np.exp2(rng.integers(-120, 20, (40, 64, 1))).astype(np.float32)
    y[:8] = rng.integers(-254, 255, (8, 64, 32)) / 2
    y[:8, :, 5] = 127
    y[8, :2] = [[0.0], [-0.0]]
    y = y.reshape(40, -1)
    assert_same_bits(starting_from(matmul, y).quantize().run().output.data, ggml.quantize(y, "q8_0").data)


def test_a_block_that_cannot_be_quantised_is_not_finite(core, rng):
    y = floats(rng, 4, 64)
    y[:, 3] = np.nan, np.inf, -np.inf, 1e30
    finite = np.isfinite(starting_from(core.matmul, y).quantize().run().output.dequantize())
    assert not finite[:, :32].any()
    assert finite[:, 32:].all()
    wild = any_floats(rng, 16, 512)
    wild[:4] = (wild[:4].view(np.uint32) & 0x807FFFFF).view(np.float32)
    assert_same_bits(*(starting_from(on, wild).quantize().run().output.data for on in (core.matmul, on_cpu)))


@pytest.mark.parametrize("any_scale", [False, True])
def test_sums_continue_from_any_ieee_value(matmul, rng, any_scale):
    w, x = random_operands(rng, "q8_0", 37, 150, 96, any_scale=any_scale)
    sums = any_floats(rng, 37, 150)
    assert_same_bits(matmul(w, x, sums=sums).run().output, naive_sums(w, x, sums))


def test_subnormal_sums_and_negative_zeros_survive_terms_of_zero(matmul, rng):
    w, x = pruned_weights(rng, (150, 64), 1), random_operands(rng, "q8_0", 37, 1, 64)[1]
    sums = any_floats(rng, 37, 150)
    expected = naive_sums(w, x, sums)
    assert len(set(np.signbit(expected[sums.view(np.uint32) == 1 << 31]))) == 2
    assert_same_bits(matmul(w, x, sums=sums).run().output, expected)


@pytest.mark.parametrize("k", [0, 32, 1120])
@pytest.mark.parametrize("stall", [0, 0.4])
def test_sums_and_an_addend_do_not_wait_for_each_other(rng, k, stall):
    """With a short K, one pass needs more of both than the core can buffer."""
    device, _ = spied(stall=stall)
    w, x = random_operands(rng, "q8_0", 140, 70, k)
    sums, residual = floats(rng, 2, 140, 70)
    for addend in (residual, residual[0]):
        y = device.matmul(w, x, sums=sums).add(addend).run().output
        assert_same_bits(y, naive_sums(w, x, sums) + addend)


@pytest.mark.parametrize("format", [name for name in WEIGHT_FORMATS if FORMATS[name].partial_sums == 1])
def test_splitting_k_changes_no_bit(matmul, ggml, rng, format):
    w, x = random_operands(rng, format, 9, 70, 32 * 50)
    y = None
    for first, end in ((0, 1), (1, 1), (1, 37), (37, 50)):
        part = [
            q8mm.from_bytes(t.blocks[:, first:end].tobytes(), t.format, (len(t), 32 * (end - first)))
            for t in (w, x)
        ]
        y = matmul(*part, sums=y)
    assert_same_bits(y.run().output, ggml.matmul(w, x))


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
@pytest.mark.parametrize("k", [0, 768])
def test_every_format_continues_sums_and_feeds_the_stages(matmul, rng, format, k):
    w, x = random_operands(rng, format, 9, 64, k)
    sums, residual = any_floats(rng, 9, 64), floats(rng, 9, 64)
    y = golden.matmul(w, x, sums) if k else sums
    assert_same_bits(matmul(w, x, sums=sums).run().output, y)
    with np.errstate(all="ignore"):
        assert_same_bits(matmul(w, x, sums=sums).add(residual).run().output, y + residual)


def test_a_sparse_correction_adds_to_a_low_bit_matrix_on_the_device(ggml, rng):
    exact, x = floats(rng, 96, 256), q8mm.quantize(floats(rng, 5, 256))
    outliers = np.where(rng.random(exact.shape) < 0.02, 30 * exact, 0)
    low, correction = q8mm.quantize(exact, "q4_0"), q8mm.quantize(outliers)
    device, port = spied()
    y = device.matmul(q8mm.compress(correction), x, sums=device.matmul(low, x)).run().output
    assert_same_bits(y, naive_sums(correction, x, ggml.matmul(low, x)))
    assert port.fetched == [y.nbytes]
    truth = x.dequantize() @ (exact + outliers).T
    alone = ggml.matmul(q8mm.quantize(exact + outliers, "q4_0"), x)
    assert np.linalg.norm(y - truth) < np.linalg.norm(alone - truth) / 2


def residual_blocks(matmul, ggml, layers, x):
    """Each result is both the next matmul's x and its residual."""
    h, y = matmul(layers[0], x), ggml.matmul(layers[0], x)
    for w in layers[1:]:
        h = matmul(w, h).relu().add(h)
        y = naive_relu(ggml.matmul(w, ggml.quantize(y, w.spec.activation))) + y
    return h, y


def test_intermediates_never_leave_the_device(ggml, rng):
    device, port = spied(stall=0.2)
    up, down, x = weights(rng, 160, 64), weights(rng, 45, 160, "q4_0"), q8mm.quantize(floats(rng, 9, 64))
    result = device.matmul(down, device.matmul(up, x).relu()).run()
    assert_same_bits(result.output, ggml.matmul(down, ggml.quantize(naive_relu(ggml.matmul(up, x)), "q8_0")))
    assert (port.sent, port.fetched) == ([up.nbytes, x.nbytes, down.nbytes, 2 * 128], [9 * 45 * 4])
    assert not port.held


def test_a_result_with_several_readers_is_computed_once(ggml, rng):
    device, port = spied()
    layers, x = [weights(rng, 64, 64) for _ in range(4)], q8mm.quantize(floats(rng, 3, 64))
    h, y = residual_blocks(device.matmul, ggml, layers, x)
    result = h.run()
    assert_same_bits(result.output, y)
    assert (result.macs, port.fetched) == (4 * 3 * 64 * 64, [y.nbytes])
    shared = device.matmul(layers[0], x)
    assert device.matmul(layers[1], shared).add(device.matmul(layers[2], shared)).run().jobs == 3


@pytest.mark.parametrize(("config", "format"), [("tiny", "q8_0"), ("default", "q4_1")])
def test_a_chain_of_mixed_formats_or_on_a_core_without_stages(ggml, rng, config, format):
    layers = [weights(rng, 64, 64, each) for each in ("q8_0", format, "q8_0", format)]
    for matmul in (spied(config)[0].matmul, on_cpu):
        h, y = residual_blocks(matmul, ggml, layers, q8mm.quantize(floats(rng, 3, 64)))
        assert_same_bits(h.run().output, y)


def test_a_chain_may_be_deeper_than_pythons_stack(rng):
    w, h = q8mm.quantize(np.eye(32)), np.zeros(32)
    for _ in range(1200):
        h = on_cpu(w, h)
    assert not h.run().output.any()


@pytest.mark.parametrize("workers", [1, 2])
def test_expressions_larger_than_one_part(ggml, rng, monkeypatch, workers):
    monkeypatch.setattr(cut, "_STARTS", 0.01)
    w, x = pruned_weights(rng, (544, 64), 0.5), q8mm.quantize(floats(rng, 300, 64))
    sums, residual = floats(rng, 2, 300, 544)
    down, bias = weights(rng, 260, 544), floats(rng, 260)
    hidden = ggml.quantize(naive_relu(naive_sums(w, x, sums) + residual), "q8_0")
    with q8mm.Device("default", workers) if workers > 1 else spied()[0] as device:
        h = device.matmul(q8mm.compress(w), x, sums=sums).add(residual).relu().quantize()
        one, both = h.run(), device.matmul(down, h).relu().add(bias).run()
    assert (one.jobs, both.jobs) == (4, 4 + 2 + 2)
    assert_same_bits(one.output.data, hidden.data)
    assert_same_bits(both.output, naive_relu(ggml.matmul(down, hidden)) + bias)


def test_uploaded_weights_are_sent_once_and_freed_with_their_tensor(ggml, rng, monkeypatch):
    monkeypatch.setattr(cut, "_STARTS", 0.01)
    device, port = spied()
    raw = bytearray(pruned_weights(rng, (300, 64), 0.5).tobytes())
    w, x = q8mm.from_bytes(raw, "q8_0", (300, 64)), q8mm.quantize(floats(rng, 2, 64))
    y = ggml.matmul(w, x)
    dense, sparse = device.upload(w), device.upload(q8mm.compress(w[:100]))
    raw[:] = bytes(len(raw))
    for rows in (slice(None), slice(7, 50, 3), slice(5, 6), slice(None)):
        assert_same_bits(device.run(dense[rows], x).output, y[:, rows])
        assert_same_bits(device.submit(sparse, x).result().output, y[:, :100])
    assert sorted(size for size in port.sent if size > 2 * 128) == [sparse.nbytes, dense.nbytes]
    assert_same_bits(device.run(dense[::-1], x).output, y[:, ::-1])
    assert_same_bits(q8mm.matmul(dense, x, backend="cpu"), y)
    del dense
    gc.collect()
    device.run(sparse, x)
    assert len(port.held) == 1
    device.close()
    assert not port.held


def test_every_worker_has_the_uploads(ggml, rng):
    w, x = random_operands(rng, "q5_1", 8, 200, 256)
    with q8mm.Device("default", 2) as device:
        resident = device.upload(w)
        for future in [device.submit(resident, x) for _ in range(6)]:
            assert_same_bits(future.result().output, ggml.matmul(w, x))


@pytest.mark.parametrize("shape", [(0, 32, 32), (2, 0, 32), (2, 32, 0), (0, 0, 0)])
def test_empty_shapes(matmul, ggml, rng, shape):
    m, n, k = shape
    bias = floats(rng, n)
    h = matmul(weights(rng, n, k), floats(rng, m, k), sums=np.zeros((m, n))).relu().add(bias)
    y = np.tile(bias, (m, 1))
    assert_same_bits(h.run().output, y)
    assert_same_bits(h.quantize().run().output.data, q8mm.quantize(y).data)
    w = weights(rng, 3, n)
    assert_same_bits(matmul(w, h).run().output, q8mm.matmul(w, y, backend="cpu"))


def test_operands_in_any_usual_form(core, rng):
    w, x = weights(rng, 32, 32), floats(rng, 3, 32)
    addend = floats(rng, 3, 32).astype(np.float16)
    y = core.run(w, x).output + addend
    for form in (addend, addend.tolist(), np.asfortranarray(addend, ">f8"), addend[::-1].copy()[::-1]):
        assert_same_bits(core.matmul(w, x).add(form).run().output, y)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda d, w, e: e.add(np.ones(31)), ValueError, r"\(2, 32\), \(32,\) or \(2, 1\), not \(31,\)"),
        (lambda d, w, e: e.add(np.ones(32, int)), TypeError, "floats"),
        (lambda d, w, e: e.add(e.quantize()), ValueError, "must be floats"),
        (lambda d, w, e: e.quantize().relu(), ValueError, "relu cannot follow quantize"),
        (lambda d, w, e: e.lookup(np.ones((2, 128))), ValueError, r"\(128, 2\)"),
        (lambda d, w, e: d.matmul(w[:31], e).quantize(), ValueError, "31"),
        (lambda d, w, e: d.matmul(w, d.matmul(w[:31], e)), ValueError, "K differs"),
        (lambda d, w, e: d.matmul(w, e, sums=np.ones(32)), ValueError, "sums must have the shape"),
        (lambda d, w, e: d.matmul(q8mm.quantize(np.eye(32), "q4_1"), e.quantize()), ValueError, "q8_1"),
        (lambda d, w, e: d.upload(np.ones((2, 32))), TypeError, "quantised or compressed"),
    ],
)
def test_bad_arguments_are_refused_as_they_are_described(core, rng, call, kind, message):
    w = weights(rng, 32, 32)
    with pytest.raises(kind, match=message):
        call(core, w, core.matmul(w, floats(rng, 2, 32)))


def test_what_the_matmul_itself_needs_decides_the_route(core, tiny, rng):
    w, x, sums = weights(rng, 32, 32), floats(rng, 2, 32), floats(rng, 2, 32)
    with pytest.raises(ValueError, match="lacks the feature sums"):
        tiny.run(w, x, sums=sums)
    outcomes = [
        q8mm.describe(w, q8mm.describe(w, x, sums=sums), min_macs=0, device=device).silu().run()
        for device in (core, tiny)
    ]
    assert [(each.route.backend, each.result is None) for each in outcomes] == [("rtl", False), ("cpu", True)]
    assert_same_bits(outcomes[0].output, outcomes[1].output)


@pytest.mark.parametrize(
    ("name", "function", "bound"),
    [
        ("silu", lambda x: x * (1 + np.tanh(x / 2)) / 2, 4.7e-4),
        ("gelu", lambda x: x / (1 + np.exp(-1.5957691216057308 * (x + 0.044715 * x**3))), 5.0e-4),
    ],
)
def test_the_presets_keep_to_their_stated_errors(core, name, function, bound):
    x = np.arange(0, 0x7F800000, 1 << 13, np.uint32)
    x = np.stack([x, x + (1 << 13) - 1, x | 1 << 31, x + (1 << 13) - 1 | 1 << 31]).view(np.float32)
    y = getattr(starting_from(on_cpu, x), name)().run().output
    with np.errstate(over="ignore"):
        error = np.abs(y - function(x.astype(np.float64)))
    assert 0.9 * bound < error.max() <= bound
    assert error[np.abs(x) >= 15].max() < 5e-6
    assert not y[x == 0].any()
    assert_same_bits(getattr(starting_from(core.matmul, x[:, ::16]), name)().run().output, y[:, ::16])


def test_a_table_can_be_fitted_to_any_function(core, rng):
    x = 6 * floats(rng, 8, 1000)
    y = starting_from(core.matmul, x).lookup(q8mm.fit_table(np.tanh)).run().output
    assert np.abs(y - np.tanh(x)).max() < 1e-3
    leaky = q8mm.fit_table(lambda x: np.maximum(x, x / 4))
    assert_same_bits(starting_from(core.matmul, x).lookup(leaky).run().output, np.maximum(x, x / 4))
