"""Formats, quantisers and tensors against ggml's library, its recorded answers and the gguf package."""

import pickle
import subprocess
import sys
import tracemalloc

import gguf
import numpy as np
import pytest

from q8mm.formats import FORMATS, QTensor, from_bytes, get_format, quantize
from support.operands import VECTORS, WEIGHT_FORMATS, assert_same_bits, random_blocks

pytestmark = pytest.mark.filterwarnings("error")
every_format = pytest.mark.parametrize("format", FORMATS)
weight_formats = pytest.mark.parametrize("format", WEIGHT_FORMATS)
FROM_GGML = ("q3_K", "q4_K", "q5_K", "q6_K", "iq4_nl", "mxfp4")


def hard_blocks(block):
    """Finite blocks of every size that float32 has, and those on which ties and signs of zero decide."""
    rng = np.random.default_rng(0)
    shape = (96000 // block, block)
    halves = rng.integers(-254, 255, shape) / 2
    halves[:, 0] = 127
    steps = rng.integers(-32, 33, shape) / 2
    groups = [
        rng.standard_normal(shape),
        rng.standard_normal(shape) * 2.0 ** rng.integers(-152, 124, (len(halves), 1)),
        rng.uniform(5, 6, shape),
        rng.uniform(-6, -5, shape),
        halves,
        np.nextafter(halves.astype(np.float32), np.float32(0)),
        steps,
        np.abs(steps).clip(0, 15),
        rng.choice([0.0, -0.0], shape),
        rng.choice([0.0, -0.0, 1.0], shape),
        rng.choice([-1.0, 1.0], shape),
        rng.standard_normal((len(halves), 1)).repeat(block, axis=1),
    ]
    return np.concatenate(groups).astype(np.float32)


@every_format
def test_descriptions_match_ggml(format):
    spec = get_format(format.upper())
    assert spec is FORMATS[format] is get_format(spec)
    sizes = (32, 36) if format == "q8_1" else gguf.GGML_QUANT_SIZES[spec.ggml_type]  # gguf is wrong there
    assert (spec.block, spec.block_bytes) == sizes
    assert spec.ggml_type == gguf.GGMLQuantizationType[format.upper()]
    assert pickle.loads(pickle.dumps(spec)) is spec


def test_unknown_formats_are_refused():
    with pytest.raises(ValueError, match=r"'Q2_K'.*q8_0, q4_0.*q4_K"):
        get_format("Q2_K")
    with pytest.raises(TypeError, match="not int"):
        get_format(8)


@pytest.mark.parametrize("vector", VECTORS["quantize"], ids=lambda vector: vector["name"])
def test_recorded_answers(vector):
    values = (vector["leading_values"] + [0.0] * 32)[:32]
    assert quantize(values, vector["format"]).tobytes().hex() == vector["block"]


@pytest.mark.parametrize("format", [name for name in FORMATS if name not in FROM_GGML])
def test_our_quantisers_equal_ggml(ggml, format):
    values = hard_blocks(get_format(format).block)
    np.testing.assert_array_equal(quantize(values, format).data, ggml.quantize(values, format).data)


@pytest.mark.parametrize("format", ["q8_0", "q4_0", "q5_0", "q4_1", "q5_1", "mxfp4"])
def test_quantisers_equal_the_gguf_package(format):
    values = np.random.default_rng(1).standard_normal((3, 70, 1024), np.float32)
    expected = gguf.quantize(values, gguf.GGMLQuantizationType[format.upper()])
    np.testing.assert_array_equal(quantize(values, format).data, expected)


@weight_formats
def test_dequantisers_equal_ggml_and_the_gguf_package(ggml, format):
    tensor = random_blocks(np.random.default_rng(2), format, (3, 70, 1024), any_scale=True)
    assert_same_bits(tensor.dequantize(), ggml.dequantize(tensor))
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(tensor.data, gguf.GGMLQuantizationType[format.upper()])
    assert_same_bits(tensor.dequantize(), expected)
    assert_same_bits(tensor[::-1, ::3].dequantize(), expected[::-1, ::3])


def test_q8_1_holds_the_values_of_q8_0():
    values = np.random.default_rng(3).standard_normal((9, 64))
    assert_same_bits(quantize(values, "q8_1").dequantize(), quantize(values, "q8_0").dequantize())


def test_q8_k_holds_its_values_to_half_a_step():
    values = np.random.default_rng(3).standard_normal((9, 256))
    assert (abs(quantize(values, "q8_K").dequantize() - values) <= abs(values).max() / 253).all()


@pytest.mark.parametrize("poison", [np.nan, -np.inf, 1e300])
def test_mxfp4_has_no_scale_for_a_bad_value_and_refuses_it(poison):
    with pytest.raises(ValueError, match="mxfp4 cannot hold NaN or Inf"):
        quantize([1.0] * 31 + [poison], "mxfp4")


@pytest.mark.parametrize(
    ("format", "poison"),
    [
        (format, poison)
        for format in FORMATS
        for poison in [np.nan, -np.nan, np.inf, -np.inf, 1e300, *[1e9, -1e15, -3e38] * (format != "q8_K")]
        if format != "mxfp4"
    ],
)
def test_a_bad_value_spoils_its_whole_block_and_no_other(format, poison):
    block = get_format(format).block
    values = np.random.default_rng(4).standard_normal((32, 2 * block))
    clean = quantize(values, format).dequantize()
    np.fill_diagonal(values, poison)
    spoilt = quantize(values, format).dequantize()
    assert not np.isfinite(spoilt[:, :block]).any()
    assert_same_bits(spoilt[:, block:], clean[:, block:])


FORMS = {
    "float16": lambda a: a.astype(np.float16),
    "float64": lambda a: a.astype(np.float64),
    "longdouble": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f4"),
    "big-endian float16": lambda a: a.astype(">f2"),
    "fortran order": np.asfortranarray,
    "strided": lambda a: a.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "unaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "list": np.ndarray.tolist,
    "list of integers": lambda a: a.astype(int).tolist(),
    "list of arrays": list,
}


@pytest.mark.parametrize("format", ["q8_0", "q5_1"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_bytes(format, form):
    values = np.random.default_rng(5).integers(-999, 999, (2, 3, 64)).astype(np.float32)
    given = FORMS[form](values)
    assert quantize(given, format).tobytes() == quantize(values.copy(), format).tobytes()
    np.testing.assert_array_equal(given, values)


@every_format
@pytest.mark.parametrize("shape", [(256,), (256 * 600,), (2, 256 * 513), (2, 520, 256), (90, 3, 2, 256)])
def test_any_shape_is_quantised_as_its_blocks(ggml, format, shape):
    values = np.random.default_rng(6).standard_normal(shape, np.float32)
    tensor = quantize(values, format)
    assert (tensor.shape, tensor.format) == (shape, format)
    assert tensor.tobytes() == ggml.quantize(values, format).tobytes()
    flat = from_bytes(tensor.tobytes(), format, shape=values.size)
    assert_same_bits(tensor.dequantize(), flat.dequantize().reshape(shape))


@every_format
@pytest.mark.parametrize("shape", [(0,), (0, 256), (3, 0), (2, 0, 512)])
def test_empty_tensors(format, shape):
    for tensor in (quantize(np.empty(shape), format), from_bytes(b"", format, shape=shape)):
        assert tensor.shape == tensor.dequantize().shape == shape
        assert tensor.tobytes() == b""
        assert tensor.reshape_rows().shape == (np.prod(shape[:-1]), shape[-1])


@pytest.mark.parametrize("shape", [(1 << 23,), (2, 2, 1 << 21), (4096, 2048)])
def test_temporaries_are_bounded(shape):
    values = np.broadcast_to(np.float64(1), shape)
    tracemalloc.start()
    tensor = quantize(values, "q5_1")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - tensor.nbytes < 4e6


@pytest.mark.parametrize(
    ("array", "error", "message"),
    [
        (np.ones((2, 48)), ValueError, "multiple of 32.*48"),
        (np.float32(1), ValueError, "scalar"),
        ([[1.0] * 32, [1.0]], ValueError, "inhomogeneous"),
        (np.ones(32, np.uint8), TypeError, "uint8"),
        (np.ones(32, complex), TypeError, "complex"),
        ("model.gguf", TypeError, "not str"),
        (quantize(np.ones(32)), TypeError, "already quantised"),
    ],
)
def test_bad_arrays_are_refused(array, error, message):
    with pytest.raises(error, match=message):
        quantize(array)


def test_from_bytes_takes_any_buffer():
    tensor = random_blocks(np.random.default_rng(7), "q4_0", (4, 64))
    raw = tensor.tobytes()
    buffers = [raw, bytearray(raw), memoryview(raw), np.frombuffer(raw, np.int16), tensor.blocks]
    for buffer in [*buffers, np.asfortranarray(tensor.data)]:
        copy = from_bytes(buffer, "Q4_0", shape=np.array([4, 64]))
        assert (copy.tobytes(), copy.shape, copy.format) == (raw, (4, 64), "q4_0")
    assert np.shares_memory(from_bytes(tensor.data, "q4_0", shape=(4, 64)).data, tensor.data)


@pytest.mark.parametrize(
    ("raw", "shape", "error", "message"),
    [
        (bytes(67), (2, 32), ValueError, "68 bytes.*has 67"),
        (bytes(69), (2, 32), ValueError, "68 bytes.*has 69"),
        (bytes(51), (1, 48), ValueError, "multiple of 32.*48"),
        (bytes(34), (-1, -32), ValueError, "negative"),
        (bytes(34), (), ValueError, "at least one size"),
        (bytes(34), (1, 32.0), TypeError, "integers"),
        ("0" * 34, (1, 32), TypeError, "not str"),
    ],
)
def test_bad_buffers_are_refused_with_the_numbers(raw, shape, error, message):
    with pytest.raises(error, match=message):
        from_bytes(raw, "q8_0", shape=shape)


def test_data_must_be_whole_blocks_of_bytes():
    with pytest.raises(ValueError, match="34-byte blocks"):
        QTensor(FORMATS["q8_0"], np.zeros((2, 35), np.uint8))


@pytest.mark.parametrize(
    "index", [*np.s_[1, -1, 1:, ::-2, 3:3, ..., None], np.s_[1, 2], np.s_[1, ..., :], np.s_[1, :, :]]
)
def test_indexing_leading_axes_is_as_in_numpy_and_copies_nothing(index):
    tensor = random_blocks(np.random.default_rng(8), "q5_0", (4, 3, 64))
    part = tensor[index]
    assert_same_bits(part.dequantize(), tensor.dequantize()[index])
    assert np.shares_memory(part.data, tensor.data) or part.nbytes == 0


def test_rows_can_be_picked_by_lists_and_masks():
    tensor = random_blocks(np.random.default_rng(9), "q8_0", (4, 3, 64))
    for index in ([3, 0], np.s_[:, [2, 1]], np.eye(4, 3, dtype=bool)):
        assert_same_bits(tensor[index].dequantize(), tensor.dequantize()[index])


@pytest.mark.parametrize("index", np.s_[(0, 0), (slice(None), slice(34)), (..., 0), 2])
def test_the_packed_axis_cannot_be_indexed(index):
    with pytest.raises(IndexError):
        quantize(np.ones((2, 64)))[index]


def test_tensors_are_read_only_and_survive_pickling():
    raw = np.zeros(68, np.uint8)
    tensor = from_bytes(raw, "q8_0", shape=(2, 32))
    copy = pickle.loads(pickle.dumps(tensor))
    assert (copy.tobytes(), repr(copy)) == (tensor.tobytes(), "QTensor(q8_0, shape=(2, 32))")
    assert raw.flags.writeable
    assert not tensor.data.flags.writeable
    assert not copy.data.flags.writeable


def test_slow_packages_are_not_imported_up_front():
    code = "import sys, q8mm.formats, q8mm.golden; print({'gguf', 'llvmlite'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
