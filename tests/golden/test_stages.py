"""Fitting tables, and what the stages make of an overflow."""

import numpy as np
import pytest

import q8mm
from q8mm.golden.table import lookup

RNG = np.random.default_rng(0)
ANY = RNG.integers(1 << 32, size=100_000, dtype=np.uint32).view(np.float32)
X = np.concatenate([ANY[np.isfinite(ANY)], RNG.uniform(-20, 20, 100_000), [0, 0.5, 4, -4]], dtype=np.float32)


def squared_relu(x):
    return np.maximum(x, 0) ** 2


@np.errstate(all="ignore")
def errors(table, function):
    wanted = function(X.astype(np.float64))
    return abs(lookup(table, X) - wanted) / np.maximum(abs(wanted), 1)


@pytest.mark.parametrize(
    "function",
    [
        np.tanh,
        lambda x: 1 / (1 + np.exp(-x)),
        lambda x: np.logaddexp(0, x),
        lambda x: x * np.tanh(np.log1p(np.exp(x))),
        lambda x: np.where(x > 0, x, np.expm1(x)),
        lambda x: x / np.sqrt(1 + x * x),
        lambda x: np.clip(x, 0, 6),
    ],
    ids=["tanh", "sigmoid", "softplus", "mish", "elu", "isru", "relu6"],
)
def test_a_function_that_ends_straight_is_followed_everywhere(function):
    assert errors(q8mm.fit_table(function), function).max() < 0.01


@pytest.mark.parametrize(
    "function", [squared_relu, np.exp, np.sin, np.sqrt, lambda x: np.sin(x) / 1000, np.floor]
)
def test_a_function_that_cannot_be_followed_is_refused_with_the_place(function):
    with pytest.raises(ValueError, match=r"at \S+, it gives \S+ for \S+, an error of .* range="):
        q8mm.fit_table(function)


@pytest.mark.parametrize(
    ("function", "low", "high", "tolerance"),
    [
        (squared_relu, -np.inf, 14, 0.003),
        (np.exp, -4, 4, 0.03),
        (np.log, 0.5, 10, 0.002),
        (lambda x: np.sqrt(x) ** 3, 0, 4.2, 0.01),
        (np.tanh, 0, 100, 0.001),
    ],
)
def test_outside_the_range_the_result_is_nan_or_else_right(function, low, high, tolerance):
    table = q8mm.fit_table(function, range=(low, high), tolerance=tolerance)
    given, inside = lookup(table, X), (low <= X) & (high >= X)
    assert (errors(table, function)[inside | ~np.isnan(given)] <= tolerance).all()
    # No line below 15 is wider than an eighth of its start, but for the two at 0.
    far = (low - abs(low) / 8 - 9 / 128 > X) | ((high * 9 / 8 < X) & (high < 15))
    assert far.any()
    assert np.isnan(given[far]).all()


@pytest.mark.parametrize(
    ("function", "range"), [(lambda x: x - 1 + (x > 1.1) * (x - 1.1), (0, 1)), (np.arcsin, (-0.5, 1))]
)
def test_a_line_that_would_be_wrong_just_outside_the_range_is_refused(function, range):
    with pytest.raises(ValueError, match=r"at 1\.\d+, on a line that reaches into the range"):
        q8mm.fit_table(function, range=range)


def test_a_curved_function_is_refused_beyond_the_last_border():
    with pytest.raises(ValueError, match=r"at 15, it gives -2\.3\d+e\+12 for 225"):
        q8mm.fit_table(squared_relu, range=(0, 50))


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (np.tanh, {"tolerance": 1e-5}, "tolerance is 1e-05"),
        (np.tanh, {"tolerance": np.nan}, "above 0"),
        (np.tanh, {"range": (1, -1)}, "low below high"),
        (np.tanh, {"range": (0, np.nan)}, "low below high"),
        (np.tanh, {"range": (1, 2, 3)}, "low below high"),
        (np.sum, {}, "for each input"),
    ],
)
def test_bad_arguments_are_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        q8mm.fit_table(function, **options)


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
def test_relu_does_not_hide_an_overflow(monkeypatch, backend):
    monkeypatch.setenv("Q8MM_CONFIG", "small")
    w = q8mm.quantize([[-1.0] + [1.0] * 31], "q4_1")
    product = q8mm.describe(w, np.full((1, 32), 3000.0), backend=backend)  # 90,000, but `s` overflows fp16
    assert product.run().output == -np.inf
    assert np.isnan(product.relu().run().output)
