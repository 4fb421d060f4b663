"""Floats in, products and reductions: on the core, on cores that lack some of it, and on the CPU."""

import functools

import gguf
import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.device import chain, saved
from q8mm.golden import fitting
from q8mm.golden.stages import relu
from q8mm.golden.table import lookup
from q8mm.simulator.config import MODES, get_config
from support.operands import any_floats, assert_same_bits, random_blocks
from support.spy import spied

pytestmark = pytest.mark.filterwarnings("error")


class Cpu:
    array = staticmethod(functools.partial(q8mm.array, backend="cpu"))
    matmul = staticmethod(functools.partial(q8mm.describe, backend="cpu"))


@pytest.fixture(params=["core", "cpu"])
def dev(request):
    return Cpu if request.param == "cpu" else request.getfixturevalue("core")


@pytest.fixture
def rng():
    return np.random.default_rng(17)


def floats(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def alone(y, method, *arguments):
    return getattr(Cpu.array(y), method)(*arguments).run().output


def random_expression(rng, dev, formats):
    """An expression and its value, which is worked out one operation at a time."""
    m, n = rng.choice([1, 3, 9]), 256
    made = [(dev.array(x), x) for x in floats(rng, 2, m, n)]
    for _ in range(rng.integers(1, 8)):
        (e, y), (other, z) = made[-1], made[rng.integers(len(made))]
        kind = rng.integers(8)
        if kind < 3:
            a = floats(rng, *[(1,), (n,), (m, 1), (m, n)][rng.integers(4)])
            given, a = [(a, a), (other, z), (other.sum(), np.cumsum(z, -1)[:, -1:])][kind]
            made.append((e.add(given), y + a) if rng.random() < 0.5 else (e.mul(given), y * a))
        elif kind == 3:
            made.append((e.relu(), relu(y)))
        elif kind == 4:
            made.append((e.silu(), lookup(fitting.preset(fitting.silu), y)))
        elif kind == 5:
            method, *arguments = [("cumsum",), ("softmax",), ("rms_norm", 1e-5)][rng.integers(3)]
            made.append((getattr(e, method)(*arguments), alone(y, method, *arguments)))
        else:
            w = random_blocks(rng, rng.choice(formats), (n, n))
            made.append((dev.matmul(w, e), golden.matmul(w, q8mm.quantize(y, w.spec.activation))))
    return made[-1]


@pytest.mark.parametrize("where", ["default", "tiny", "cpu"])
@np.errstate(all="ignore")
def test_any_expression_gives_the_bits_of_its_operations_one_by_one(rng, where):
    dev = Cpu if where == "cpu" else spied(where, stall=0.2)[0]
    for _ in range(40):
        expression, y = random_expression(rng, dev, ["q8_0"] if where == "tiny" else ["q8_0", "q5_1", "q4_K"])
        assert_same_bits(expression.run().output, y)


@np.errstate(all="ignore")
def test_a_core_is_given_only_what_its_features_allow(rng):
    names = [*MODES, "mul", "floats", "rows"]
    for _ in range(150):
        features = "+".join(name for name in names if rng.random() < 0.7) or "none"
        config = get_config(f"formats=q8_0+{rng.choice(['q4_1', 'q4_K'])},features={features}")
        expression, y = random_expression(rng, Cpu, config.formats)
        plan, values = chain.Plan([expression, expression.quantize("q8_1")], config), {}
        for step in plan.steps:
            job, values[step] = step.job(values), step.on_host(values)
            if step.on_core:
                assert set(job.features) <= set(config.features)
                assert "q4_1" in config.formats or job.y_format != "q8_1"
        assert_same_bits(plan.outputs(values)[0], y)


@pytest.mark.parametrize("shape", [(), (1,), (70,), (1, 70), (2, 5, 1), (2, 5, 70), (5, 70), (2, 1, 1)])
@np.errstate(all="ignore")
def test_operands_broadcast_as_in_numpy_with_any_ieee_value(dev, rng, shape):
    x, a = any_floats(rng, 2, 5, 70), any_floats(rng, 1, *shape)[0]
    assert_same_bits(dev.array(x).mul(a).run().output, x * a)
    assert_same_bits(dev.array(x).add(a).run().output, x + a)
    assert_same_bits(dev.array(x).mul(a).mul(x).run().output, x * a * x)


def test_a_number_is_a_float32(dev, rng):
    x = floats(rng, 40)
    assert_same_bits(dev.array(x).mul(0.1).add(2).run().output, x * np.float32(0.1) + 2)


@pytest.mark.parametrize("format", ["q8_0", "q8_1", "q8_K"])
def test_floats_are_quantised_to_the_hosts_bytes(dev, ggml, rng, format):
    x = floats(rng, 3, 5, 512) * np.exp2(rng.integers(-120, 8, (3, 5, 1)), dtype=np.float32)
    x[0] = rng.integers(-254, 255, (5, 512)) / 2
    x[0, :, ::32], x[1, 0] = 127, 0
    assert dev.array(x).quantize(format).run().output == ggml.quantize(x, format)


@pytest.mark.parametrize("method", ["sum", "max", "cumsum", "softmax", "rms_norm"])
@pytest.mark.parametrize("shape", [(1,), (3, 33), (2, 2, 577), (1, 30000)])
def test_the_core_reduces_as_the_cpu_does(core, rng, method, shape):
    arguments = [1e-5] * (method == "rms_norm")
    for x in (floats(rng, *shape) * 5, any_floats(rng, *shape)):
        result = getattr(core.array(x), method)(*arguments).run()
        assert_same_bits(result.output, alone(x, method, *arguments))
        assert result.jobs == {"softmax": 3, "rms_norm": 2}.get(method, 1)


def test_the_silence_of_a_long_sum_is_no_hang(rng):
    x = floats(rng, 1 << 14)
    with q8mm.Device("small") as device:
        assert_same_bits(device.array(x).sum().run().output, np.cumsum(x)[-1:])


def test_stages_follow_a_reduction(dev, rng):
    x = floats(rng, 6, 64)
    mean = np.cumsum(x, -1)[:, -1:] * np.float32(-1 / 64)
    e = dev.array(x)
    assert_same_bits(e.add(e.sum().mul(-1 / 64)).run().output, x + mean)
    assert_same_bits(e.max().sum().relu().run().output, x.max(-1, keepdims=True))


@pytest.mark.parametrize("shape", [(0, 32), (2, 0), (0,)])
def test_empty_arrays(dev, shape):
    x = np.ones(shape, np.float32)
    e = dev.array(x)
    for same in (e, e.cumsum(), e.softmax(), e.rms_norm(0), e.mul(2)):
        assert same.run().output.shape == shape
    assert_same_bits(e.sum().run().output, x.sum(-1, keepdims=True))


def test_a_product_fuses_into_the_write_back(core, rng):
    w, x, a = random_blocks(rng, "q8_0", (64, 64)), floats(rng, 4, 64), floats(rng, 4, 64)
    for expression in (
        core.matmul(w, x).add(a).silu().mul(a[0]).quantize("q8_1"),
        core.matmul(w, x).mul(0.125).relu().mul(a),
    ):
        assert expression.run().jobs == 1


def feed_forward(dev, x, gain, gate, up, down):
    x = dev.array(x)
    h = x.rms_norm(1e-5).mul(gain)
    return dev.matmul(down, dev.matmul(gate, h).silu().mul(dev.matmul(up, h))).add(x)


def in_float64(x, gain, *weights):
    """What the block adds to `x`."""
    x, (gate, up, down) = x.astype(np.float64), (w.dequantize().astype(np.float64) for w in weights)
    h = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain
    g = h @ gate.T
    return (g / (1 + np.exp(-g)) * (h @ up.T)) @ down.T


def check_block(x, gain, weights):
    """The result, after checking that it is one start of the core and as close as 8-bit activations allow."""
    device, port = spied()
    result = feed_forward(device, x, gain, *weights).run()
    assert (port.starts, port.fetched) == (1, [x.nbytes])
    assert_same_bits(result.output, feed_forward(Cpu, x, gain, *weights).run().output)
    wanted = in_float64(x, gain, *weights)
    assert np.linalg.norm(result.output - x - wanted) < 0.03 * np.linalg.norm(wanted)
    return result


@pytest.mark.parametrize(("m", "most"), [(1, 1.1), (128, 1.2)])
def test_a_real_feed_forward_block_costs_little_more_than_its_matmuls(core, smollm2, rng, m, most):
    model = q8mm.load_gguf(smollm2("q8_0"))
    [gain] = (t.data for t in gguf.GGUFReader(smollm2("q8_0")).tensors if t.name == "blk.7.ffn_norm.weight")
    weights = [model[f"blk.7.ffn_{name}.weight"] for name in ("gate", "up", "down")]
    x = model["token_embd.weight"][rng.integers(1000, 40000, m)].dequantize()
    bare = sum(core.run(w, floats(rng, m, w.shape[1])).cycles for w in weights)
    assert check_block(x, gain, weights).cycles <= most * bare


@pytest.mark.parametrize(
    "formats", [("q4_K", "q4_K", "q6_K"), ("q4_1", "q5_K", "q5_1"), ("q3_K", "mxfp4", "iq4_nl")]
)
def test_the_host_does_nothing_between_matmuls_of_any_formats(rng, formats):
    shapes = (512, 256), (512, 256), (256, 512)
    weights = [q8mm.quantize(floats(rng, *shape) / 16, it) for shape, it in zip(shapes, formats, strict=True)]
    check_block(floats(rng, 5, 256), 1 + floats(rng, 256) / 4, weights)


def test_a_result_is_quantised_once_for_each_format_that_reads_it(rng):
    h = Cpu.array(floats(rng, 2, 256))
    products = [Cpu.matmul(random_blocks(rng, it, (3, 256)), h) for it in ("q4_K", "q6_K", "q8_0", "q4_0")]
    made = [step.fields["y_format"] for step in chain.Plan(products).steps if step.fields["stream"]]
    assert made == ["q8_K", "q8_0"]


def test_a_job_of_floats_is_saved_whole(tmp_path, rng):
    x, path = floats(rng, 3, 256), tmp_path / "job.q8job"
    start = q8mm.array(x, backend="cpu", save=path).mul(x[:, :1]).relu().mul(2)
    assert_same_bits(start.sum().run().output, saved.load(path).job.expected())
    assert_same_bits(start.quantize("q8_K").run().output.data, saved.load(path).job.expected())


def test_floats_alone_stay_on_the_cpu_unless_the_rtl_is_demanded(core):
    routes = [q8mm.array([1.0], device=core, backend=it).sum().run().route for it in ("auto", "rtl")]
    assert [(route.backend, route.cause) for route in routes] == [
        ("cpu", "no matmul"),
        ("rtl", "backend=rtl"),
    ]


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (
            lambda d, e: e.mul(np.ones(2)),
            ValueError,
            r"number or .* \(2, 32\), \(32,\) or \(2, 1\), not \(2,\)",
        ),
        (lambda d, e: e.mul(np.ones((3, 32))), ValueError, r"not \(3, 32\)"),
        (lambda d, e: e.sum().mul(e), ValueError, r"not \(2, 32\)"),
        (lambda d, e: e.mul("2"), TypeError, "floats"),
        (lambda d, e: e.mul(e.quantize()), ValueError, "must be floats"),
        (lambda d, e: e.quantize().softmax(), ValueError, "softmax cannot follow quantize"),
        (lambda d, e: e.quantize().sum(), ValueError, "sum cannot follow quantize"),
        (lambda d, e: e.quantize("q4_0"), ValueError, "q8_0, q8_1, q8_K, not q4_0"),
        (lambda d, e: e.quantize("q8_K"), ValueError, "multiple of 256"),
        (lambda d, e: e.rms_norm(-1e-5), ValueError, "eps must be 0 or more"),
        (lambda d, e: e.rms_norm(1e38), ValueError, "finite"),
        (lambda d, e: e.rms_norm(np.nan), ValueError, "eps must be"),
        (lambda d, e: e.rms_norm("1e-5"), TypeError, "eps is a number"),
        (lambda d, e: d.array(np.ones((2, 0))).max(), ValueError, "empty row"),
        (lambda d, e: d.array(np.ones(3, int)), TypeError, "floats"),
        (lambda d, e: d.array(np.ma.masked_less([1.0, 2.0], 2)), ValueError, "masked"),
        (lambda d, e: d.array(np.ones(2**20 + 1)), ValueError, "N = 1048577 is over the core's limit"),
    ],
)
def test_bad_arguments_are_refused_as_they_are_described(core, call, kind, message):
    with pytest.raises(kind, match=message):
        call(core, core.array(np.ones((2, 32))))
