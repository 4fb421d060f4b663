"""The golden model and the CPU path, against ggml's library and its recorded answers."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from q8mm import cpu, golden
from q8mm.formats import from_bytes, get_format, load_gguf, quantize
from q8mm.formats.operands import Activations
from q8mm.formats.samples import SCALES, random_tensor
from support.operands import (
    VECTORS,
    WEIGHT_FORMATS,
    any_floats,
    assert_same_bits,
    random_blocks,
    random_operands,
    vector_operands,
    whole_blocks,
)

every_format = pytest.mark.parametrize("format", WEIGHT_FORMATS)

# Between them they take each kernel of the CPU path, with whole and partly filled tiles along each axis.
SHAPES = [
    (1, 1, 32),
    (3, 5, 96),
    (1, 2, 32 * 9000),
    (11, 13, 32 * 500),
    (1, 301, 4128),
    (7, 301, 1056),
    (301, 3, 1056),
    (2, 1, 8192),
    (47, 100, 320),
    (128, 128, 288),
    (1100, 65, 32),
]


def operands(seed, format, m, n, k, **options):
    return random_operands(np.random.default_rng(seed), format, m, n, whole_blocks(format, k), **options)


def first_blocks(tensor, count):
    blocks = tensor.blocks[:, :count]
    return from_bytes(blocks.tobytes(), tensor.format, shape=(len(tensor), count * tensor.spec.block))


@pytest.fixture(params=["golden", "compiled"])
def matmul(request):
    if request.param == "golden":
        return golden.matmul
    cpu.compile_loops()
    return cpu.matmul


@pytest.mark.parametrize("vector", VECTORS["dot"], ids=lambda vector: vector["name"])
def test_recorded_answers(matmul, ggml, vector):
    w, xq, expected = vector_operands(vector)
    assert_same_bits(np.array([[ggml.dot(w[0], xq[0])]]), expected)
    for m, n in [(1, 1), (2, 90), (33, 70)]:
        assert_same_bits(matmul(w[[0] * n], xq[[0] * m]), np.tile(expected, (m, n)))


@every_format
@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: "x".join(map(str, shape)))
def test_equals_ggml(matmul, ggml, format, shape):
    w, xq = operands(shape, format, *shape)
    expected = ggml.matmul(w, xq)
    assert np.isfinite(expected).all()
    assert_same_bits(matmul(w, xq), expected)


@every_format
def test_random_shapes_with_any_bits_as_scales(matmul, ggml, format):
    rng = np.random.default_rng(1)
    for _ in range(25):
        m, n, blocks = (int(2 ** rng.uniform(0, most)) for most in (7, 8, 5))
        w, xq = random_operands(rng, format, m, n, whole_blocks(format, blocks * 32), any_scale=True)
        assert_same_bits(matmul(w, xq), ggml.matmul(w, xq))


@every_format
@pytest.mark.parametrize("scales", SCALES)
@pytest.mark.parametrize(("m", "n", "blocks"), [(1, 300, 1), (2, 50, 19), (40, 40, 1), (40, 40, 3)])
def test_extreme_quants_with_terms_that_vanish_or_overflow(matmul, ggml, format, scales, m, n, blocks):
    rng, spec = np.random.default_rng(13), get_format(format)
    w = random_tensor(rng, spec, (n, blocks * spec.block), scales)
    xq = random_tensor(rng, spec.activation, (m, blocks * spec.block), scales)
    assert_same_bits(matmul(w, xq), ggml.matmul(w, xq))


@every_format
def test_every_scale(matmul, ggml, format):
    w, xq = operands(2, format, 1, 65536, 32)
    blocks = w.blocks.copy()
    scales = blocks["e" if format == "mxfp4" else "d"]
    scales.view(f"u{scales.itemsize}")[:, 0] = np.arange(65536)
    w = from_bytes(blocks.tobytes(), format, shape=w.shape)
    assert_same_bits(matmul(w, xq), ggml.matmul(w, xq))


@every_format
def test_the_oracles_agree_with_each_other(ggml, format):
    w, xq = operands(3, format, 3, 5, 640)
    expected = np.array([[ggml.dot(w_row, x_row) for w_row in w] for x_row in xq])
    assert_same_bits(ggml.matmul(w, xq), expected)
    assert_same_bits(golden.matmul(w, xq), expected)


@pytest.mark.parametrize("format", ["q8_0", "q4_0", "q5_0", "q4_1", "q5_1", "q4_K", "q6_K"])
def test_real_weights(matmul, ggml, smollm2, format):
    model = load_gguf(smollm2("q4_k_m" if format.endswith("K") else format))
    w = next(w for name, w in model.items() if "ffn_down" in name and w.format == format)
    xq = quantize(np.random.default_rng(4).standard_normal((20, w.shape[1])), w.spec.activation)
    assert_same_bits(matmul(w, xq), ggml.matmul(w, xq))


@every_format
@pytest.mark.parametrize("rows", [2, 40])
def test_strided_and_unaligned_operands(matmul, ggml, format, rows):
    w, xq = operands(5, format, rows, 100, 512)
    w = from_bytes(memoryview(b"\0" + w.tobytes())[1:], format, shape=w.shape)[::-2]
    assert_same_bits(matmul(w, xq[::2]), ggml.matmul(w, xq[::2]))


@every_format
@pytest.mark.parametrize(("m", "n", "k"), [(0, 3, 32), (2, 0, 32), (2, 3, 0), (0, 0, 0)])
def test_zero_sizes_are_as_in_numpy(matmul, format, m, n, k):
    w, xq = operands(6, format, m, n, k)
    assert_same_bits(matmul(w, xq), xq.dequantize() @ w.dequantize().T)


@every_format
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, -1e300])
def test_bad_activations_spoil_their_row_and_no_other(matmul, format, poison):
    rng = np.random.default_rng(7)
    weights, x = rng.standard_normal((4, 512)), rng.standard_normal((3, 512))
    weights[0] = 0
    x[1, 40] = poison
    w = quantize(weights, format)
    y = matmul(w, quantize(x, w.spec.activation))
    assert not np.isfinite(y[1]).any()
    assert np.isfinite(y[[0, 2]]).all()


@pytest.mark.parametrize("format", ["q8_0", "q4_0", "iq4_nl"])
@pytest.mark.parametrize("shape", [(1, 9, 32), (40, 50, 32)])
def test_a_sum_that_starts_at_negative_zero_keeps_its_sign_only_through_negative_zeros(matmul, format, shape):
    w, xq = operands(12, format, *shape)
    blocks = xq.blocks.copy()
    blocks["qs"] = 0
    y = matmul(
        w, from_bytes(blocks.tobytes(), xq.format, shape=xq.shape), np.full(shape[:2], -0.0, np.float32)
    )
    assert_same_bits(y, (np.sign(blocks["d"]) * np.sign(w.blocks["d"]).T * 0).astype(np.float32))


@every_format
@pytest.mark.parametrize("shape", [(1, 20, 512), (40, 50, 512), (2, 3, 0)])
def test_continued_sums_are_the_golden_models(format, shape):
    cpu.compile_loops()
    w, xq = operands(14, format, *shape)
    sums = any_floats(np.random.default_rng(14), *shape[:2])
    y = cpu.matmul(w, xq, sums)
    assert_same_bits(y, golden.matmul(w, xq, sums) if shape[2] else sums)


def test_a_k_quant_takes_its_minimums_off_the_seed_and_then_adds_each_partial_sum(matmul):
    """Above 2^24 each step of 1 is a tie, which goes to the even neighbour. Any other order gives more."""
    w, x = (np.zeros((1, 1), get_format(name).layout) for name in ("q4_K", "q8_K"))
    w["d"] = w["dmin"] = x["d"] = 1
    w["scales"][..., [0, 4]] = w["qs"][..., :8] = x["qs"][..., :8] = x["bsums"][..., 0] = 1
    w, xq = from_bytes(w, "q4_K", (1, 256)), from_bytes(x, "q8_K", (1, 256))
    assert matmul(w, xq) == 7
    assert matmul(w, xq, np.float32([[2**24 + 2]])) == 2**24


@every_format
def test_running_sums_are_the_results_of_shorter_rows(ggml, format):
    w, xq = operands(8, format, 3, 4, 1280)
    counts = range(1, w.blocks.shape[1] + 1)
    expected = [ggml.matmul(first_blocks(w, count), first_blocks(xq, count))[2, 1] for count in counts]
    assert_same_bits(golden.running_sums(w, xq, 2, 1), np.array(expected))
    with pytest.raises(ValueError, match=r"no y\[3, 0\].*\(3, 4\)"):
        golden.running_sums(w, xq, 3, 0)


def test_running_sums_start_at_positive_zero():
    [vector] = [each for each in VECTORS["dot"] if each["name"] == "negative zero scale gives +0"]
    w, xq, expected = vector_operands(vector)
    assert_same_bits(golden.running_sums(w, xq, 0, 0), expected[0])


def test_mismatches_tell_bits_apart_but_not_nans():
    a = np.array([[0x7FC00000, 0x00000000], [0x3F800000, 0x7FC00000]], np.uint32).view(np.float32)
    b = np.array([[0xFFC00001, 0x80000000], [0x3F800001, 0x7F800000]], np.uint32).view(np.float32)
    assert golden.mismatches(a, b).tolist() == [[0, 1], [1, 0], [1, 1]]
    assert golden.mismatches(a, a).shape == (0, 2)
    with pytest.raises(ValueError, match="shapes differ"):
        golden.mismatches(a, b[0])
    with pytest.raises(TypeError, match="float64"):
        golden.mismatches(a, np.zeros((2, 2)))


@pytest.mark.parametrize("shape", [(2048, 2048, 64), (1, 8192, 8192), (8192, 2, 8192), (9, 2, 1 << 20)])
def test_the_cpu_paths_temporaries_are_bounded(shape):
    cpu.compile_loops()
    w, xq = operands(9, "q4_1", *shape)
    tracemalloc.start()
    y = cpu.matmul(w, xq)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - y.nbytes < 12e6


def test_threads_agree(matmul):
    w, xq = operands(10, "q8_0", 50, 200, 256)
    expected = matmul(w, xq)
    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(matmul, [w] * 16, [xq] * 16):
            assert_same_bits(y, expected)


def test_activations_must_be_quantised(matmul):
    with pytest.raises(TypeError, match="quantised activations"):
        matmul(quantize(np.ones((2, 32))), np.ones((2, 32)))


@pytest.mark.parametrize(("shape", "m"), [((64,), 1), ((5, 64), 5), ((2, 3, 4, 64), 24), ((2, 0, 64), 0)])
def test_leading_axes_are_flattened(shape, m):
    rng = np.random.default_rng(11)
    w, x = random_blocks(rng, "q5_1", (7, 64)), rng.standard_normal(shape)
    for given in (x, quantize(x, "q8_1")):
        checked = Activations(w, given)
        assert checked.sizes == (m, 7, 64)
        xq, out_shape = checked.quantized(), checked.result_shape
        assert (xq.shape, xq.format, out_shape) == ((m, 64), "q8_1", (*shape[:-1], 7))
        assert xq.tobytes() == quantize(x, "q8_1").tobytes()


def ones(shape, format=None):
    return quantize(np.ones(shape), format) if format else np.ones(shape)


@pytest.mark.parametrize(
    ("w", "x", "error", "message"),
    [
        (ones((2, 64)), ones(64), TypeError, "w must be a QTensor.*ndarray"),
        (ones((2, 64), "q8_1"), ones(64), ValueError, "activations only"),
        (ones(64, "q8_0"), ones(64), ValueError, r"\(N, K\), not \(64,\)"),
        (ones((3, 2, 64), "q8_0"), ones(64), ValueError, r"\(3, 2, 64\): index it"),
        (ones((2, 64), "q8_0"), ones((5, 96)), ValueError, "has 64.*has 96"),
        (ones((2, 64), "q8_0"), ones((5, 48)), ValueError, "has 64.*has 48"),
        (ones((2, 64), "q8_0"), ones((5, 32), "q8_0"), ValueError, "has 64.*has 32"),
        (ones((2, 64), "q4_1"), ones(64, "q8_0"), ValueError, "q8_1 activations, not q8_0"),
        (ones((2, 64), "q8_0"), np.ones(64, np.int8), TypeError, "int8"),
        (ones((2, 64), "q8_0"), None, TypeError, "NoneType"),
        (ones((2, 64), "q8_0"), 1.0, ValueError, "scalar"),
    ],
)
def test_bad_operands_are_refused_with_the_numbers(w, x, error, message):
    with pytest.raises(error, match=message):
        Activations(w, x)
