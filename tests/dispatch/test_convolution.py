"""Convolutions against their definition in float64."""

import itertools
import runpy
import tracemalloc

import numpy as np
import pytest

import q8mm
from q8mm.dispatch import convolution
from support.models import SCRIPTS
from support.operands import WEIGHT_FORMATS, assert_same_bits

pytestmark = pytest.mark.filterwarnings("error")
CONVOLVE = {1: q8mm.conv1d, 2: q8mm.conv2d}


@pytest.fixture
def rng():
    return np.random.default_rng(10)


def direct(w, x, stride=1, padding=0, dilation=1):
    """One tap at a time."""
    axes = w.ndim - 2
    stride, padding, dilation = (np.broadcast_to(each, axes) for each in (stride, padding, dilation))
    x = np.pad(x.astype(np.float64), [(0, 0)] * (x.ndim - axes) + [(pad, pad) for pad in padding])
    counts = (x.shape[-axes:] - dilation * (np.array(w.shape[2:]) - 1) - 1) // stride + 1
    y = 0
    for tap in itertools.product(*map(range, w.shape[2:])):
        seen = x[..., *map(slice, tap * dilation, tap * dilation + (counts - 1) * stride + 1, stride)]
        y = y + np.moveaxis(seen, -axes - 1, -1) @ w[..., *tap].T.astype(np.float64)
    return np.moveaxis(y, -1, -axes - 1)


def relative_error(y, exact):
    assert (y.shape, y.dtype) == (exact.shape, np.float32)
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


def signs(rng, *shape):
    """Values that Q8_0 holds exactly, whichever of them share a block."""
    return 127 * rng.integers(-1, 2, shape).astype(np.float32)


@pytest.mark.parametrize("axes", [1, 2])
def test_any_geometry_equals_the_definition(core, rng, monkeypatch, axes):
    monkeypatch.setattr(convolution, "_SLAB_VALUES", 5000)
    for _ in range(40):
        size, stride, dilation = rng.integers(1, 4, (3, axes))
        padding = rng.integers(0, 5, axes)
        extent = np.maximum(dilation * (size - 1) + 1 - 2 * padding, 0) + rng.integers(0, 9, axes)
        channels, batch = rng.choice([1, 3, 11, 32, 37]), rng.integers(1, 4, rng.integers(3))
        w, x = signs(rng, rng.integers(1, 12), channels, *size), signs(rng, *batch, channels, *extent)
        geometry = {"stride": stride, "padding": padding.tolist(), "dilation": tuple(dilation)}
        y = CONVOLVE[axes](w, x, backend="rtl", device=core, **geometry)
        np.testing.assert_array_equal(y, direct(w, x, **geometry).astype(np.float32), strict=True)
        assert_same_bits(CONVOLVE[axes](w, x, backend="cpu", **geometry), y)


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
def test_a_kernel_is_quantised_once_in_any_format(core, rng, format):
    w, x = rng.standard_normal((20, 7, 3, 3)), rng.standard_normal((2, 7, 9, 11))
    kernel = q8mm.quantize_kernel(w, format)
    y = q8mm.conv2d(kernel, x, padding=1, backend="rtl", device=core)
    assert relative_error(y, direct(w, x, padding=1)) < 2.2 / 2**kernel.matrix.spec.quants.bits
    assert_same_bits(q8mm.conv2d(kernel, x, padding=1, backend="cpu"), y)


def test_whisper_tinys_two_convolutions(core, rng):
    weights = dict(runpy.run_path(SCRIPTS / "checkpoint.py")["read_weights"]("openai/whisper-tiny"))
    x = rng.uniform(-1, 1, (80, 3000)).astype(np.float32)  # The range of its spectrogram.
    for number, stride, shape in ((1, 1, (384, 3000)), (2, 2, (384, 1500))):
        w, bias = (weights[f"model.encoder.conv{number}.{part}"] for part in ("weight", "bias"))
        y = q8mm.conv1d(w, x, stride=stride, padding=1, backend="rtl", device=core)
        assert y.shape == shape
        assert relative_error(y, direct(w, x, stride, 1)) < 0.01
        assert_same_bits(q8mm.conv1d(w, x, stride=stride, padding=1, backend="cpu"), y)
        y += bias[:, None]
        x = y / 2 * (1 + np.tanh(0.79788456 * (y + 0.044715 * y**3)))


@pytest.mark.parametrize(
    ("w_shape", "x_shape", "geometry"),
    [
        ((1, 16, 7, 7), (16, 230, 230), {}),  # All its patches would take 157 MB.
        ((1, 1, 255), (1, 100_000), {}),
        ((1, 64, 3, 3), (64, 1000, 1000), {"stride": 50, "padding": 1}),  # A copy of x would take 256 MB.
        ((1, 8, 3, 3), (8, 4, 4), {"stride": 10**6, "padding": 10**6}),
    ],
)
def test_memory_is_bounded(w_shape, x_shape, geometry):
    w, x = np.ones(w_shape), np.broadcast_to(np.float32(1), x_shape)
    tracemalloc.start()
    try:
        y = CONVOLVE[w.ndim - 2](w, x, backend="cpu", **geometry)
        assert tracemalloc.get_traced_memory()[1] - y.nbytes < 64e6
    finally:
        tracemalloc.stop()
    assert y.max() == pytest.approx(w.size, rel=1e-3)


def test_a_nan_reaches_only_the_outputs_that_see_it(rng):
    w, x = signs(rng, 2, 3, 3), signs(rng, 3, 10)
    x[1, 0] = np.nan
    assert np.isnan(q8mm.conv1d(w, x, padding=4)).any(axis=0).nonzero()[0].tolist() == [2, 3, 4]


def test_inputs_in_any_usual_form(rng):
    w, x = signs(rng, 2, 3, 2, 3), signs(rng, 2, 3, 5, 6)
    for form in (x.tolist(), x.astype(np.float16), np.asfortranarray(x, ">f8")):
        assert_same_bits(q8mm.conv2d(w.tolist(), form, stride=np.int64(2)), q8mm.conv2d(w, x, stride=2))


@pytest.mark.parametrize(
    ("w_shape", "x_shape", "y_shape"),
    [((0, 3, 2), (3, 5), (0, 4)), ((2, 0, 2), (0, 5), (2, 4)), ((2, 3, 2), (0, 3, 5), (0, 2, 4))],
)
def test_empty_shapes(core, w_shape, x_shape, y_shape):
    y = q8mm.conv1d(np.ones(w_shape), np.ones(x_shape), backend="rtl", device=core)
    assert_same_bits(y, np.zeros(y_shape, np.float32))


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        ({"stride": 0}, ValueError, "stride must be"),
        ({"stride": (1, 1)}, ValueError, "stride must be"),
        ({"stride": 1.5}, TypeError, "stride is made of whole numbers"),
        ({"padding": "same"}, TypeError, "padding is made of whole numbers"),
        ({"padding": -1}, ValueError, "padding must be"),
        ({"dilation": 3}, ValueError, r"spans \(7,\), more than the input's \(5,\)"),
        ({"x": np.ones((4, 5))}, ValueError, r"not \(2, 3, 3\) and \(4, 5\)"),
        ({"x": np.ones(5)}, ValueError, "conv1d needs"),
        ({"x": np.ones((3, 5), int)}, TypeError, "floats"),
        ({"w": np.ones((2, 3, 3, 3))}, ValueError, "conv1d needs"),
        ({"w": np.ones((2, 3))}, ValueError, "a kernel has the shape"),
        ({"backend": "gpu"}, ValueError, "backend must be"),
    ],
)
def test_bad_arguments_are_refused(change, kind, message):
    with pytest.raises(kind, match=message):
        q8mm.conv1d(**{"w": np.ones((2, 3, 3)), "x": np.ones((3, 5)), **change})
