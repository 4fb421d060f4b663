"""Reductions, the norm and softmax: their bits against whole numbers, and their accuracy against float64."""

import math
from fractions import Fraction

import numpy as np
import pytest

import q8mm
from q8mm.device.job import Job
from q8mm.golden import rows
from support.operands import any_floats, assert_same_bits

pytestmark = pytest.mark.filterwarnings("error")


def array(x):
    return q8mm.array(x, backend="cpu")


def reduced(x, name, epsilon=0.0):
    return Job.streaming(np.array(x, np.float32), reduce=name, epsilon=epsilon).expected()


def chop(value):
    power = Fraction(2) ** (value.numerator.bit_length() - value.denominator.bit_length() - 25)
    whole = value // power
    return (whole >> whole.bit_length() - 24 << whole.bit_length() - 24) * power


def inverse_by_hand(row, epsilon, square):
    """As docs/layers.md has it, one group at a time."""

    def term(value, square):
        bits = int(np.float32(abs(value)).view(np.uint32))
        e, s = max(bits >> 23, 1), bits & 0x7FFFFF | (bits >> 23 > 0) << 23
        return (s * s >> 6, 2 * e) if square else (s << 17, e + 127)

    total, level = term(epsilon, False) if epsilon else (0, 0)
    for first in range(0, len(row), 32):
        terms = [term(value, square) for value in row[first : first + 32]]
        higher = max(level, *(power for _, power in terms))
        total, level = (total >> higher - level) + sum(m >> higher - p for m, p in terms), higher
    if not total:
        return math.inf
    result = chop((len(row) if square else 1) / chop(total * Fraction(2) ** (level - 294)))
    return float(chop(Fraction(math.isqrt(int(result * 4**400)), 2**400)) if square else result)


@pytest.mark.parametrize("name", ["inverse_sum", "inverse_rms"])
@pytest.mark.parametrize("epsilon", [0.0, 1e-42, 0.00576, 1e30])
@pytest.mark.parametrize("n", [1, 31, 33, 300])
def test_the_inverses_have_their_stated_bits(name, epsilon, n):
    rng = np.random.default_rng(n)
    powers = rng.integers(-150, 100, (40, 1)) + rng.uniform(0, 25, (40, 1)) * np.sort(rng.random((40, n)))
    x = (rng.uniform(-1, 1, (40, n)) * 2**powers).astype(np.float32)
    x[0], x[1], x[2, :32] = 0, np.finfo(np.float32).max, 0
    with np.errstate(over="ignore"):
        expected = np.float32([[inverse_by_hand(row, epsilon, name == "inverse_rms")] for row in x])
    assert_same_bits(reduced(x, name, epsilon), expected)


@pytest.mark.parametrize("name", ["inverse_sum", "inverse_rms"])
def test_a_value_that_is_not_finite_spoils_its_rows_inverse(name):
    assert np.isnan(reduced([[1, np.inf], [np.nan, 1], [1, 1]], name))[:, 0].tolist() == [True, True, False]
    assert np.isnan(reduced([[1]], name, math.inf))


def test_exp_is_within_2e_5_down_to_the_least_normal():
    x = np.random.default_rng(0).uniform(-87.3, 87.3, 1_000_000).astype(np.float32)
    assert abs(rows.exp(x) / np.exp(-abs(x), dtype=np.float64) - 1).max() < 2e-5
    edges = np.float32([0, -0.0, 1e-45, -87.4, -128, 3e38, -np.inf, np.nan])
    assert_same_bits(rows.exp(edges), np.float32([1, 1, 1, 0, 0, 0, 0, np.nan]))


def test_sums_go_first_to_last():
    x = np.random.default_rng(1).standard_normal((2, 3, 5000), np.float32)
    x[0, 0] = -0.0
    running = [x[..., 0]]
    for column in np.moveaxis(x, -1, 0)[1:]:
        running.append(running[-1] + column)
    assert_same_bits(array(x).cumsum().run().output, np.stack(running, -1))
    assert_same_bits(array(x).cumsum().run().output, np.cumsum(x, -1))
    assert_same_bits(array(x).sum().run().output, running[-1][..., None])


def test_the_largest_value_is_nan_if_any_is_and_plus_zero_is_above_minus_zero():
    x = [[-0.0, 0, -0.0], [-1, -0.0, -2], [np.inf, np.nan, 1], [-np.inf] * 3]
    assert_same_bits(reduced(x, "max"), np.float32([[0], [-0.0], [np.nan], [-np.inf]]))
    wild = any_floats(np.random.default_rng(2), 500, 5)
    np.testing.assert_array_equal(array(wild).max().run().output, wild.max(-1, keepdims=True))


def hard_rows(n):
    """Ordinary rows, equal values, outliers early and late, and ramps."""
    rng = np.random.default_rng(n)
    x = rng.standard_normal((8, n)) * [[1], [1], [1], [1], [10], [1e-3], [1], [1]]
    x[1], x[2, 0], x[3, -1], x[6], x[7] = 0.7, 3000, 3000, np.linspace(-40, 40, n), x[7] + 1000
    return x.astype(np.float32)


LENGTHS = [1, 64, 576, 4097, 14336, 151936]


@pytest.mark.parametrize("n", LENGTHS)
@pytest.mark.parametrize(("size", "eps"), [(1, 1e-5), (1e-4, 1e-6), (1e35, 1e-5), (1e-30, 0), (1e-30, 1e-5)])
def test_the_norm_is_within_1e_6(n, size, eps):
    x = hard_rows(n) * np.float32(size)
    wide = x.astype(np.float64)
    expected = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + eps)
    np.testing.assert_allclose(array(x).rms_norm(eps).run().output, expected, rtol=1e-6, atol=2e-45)


@pytest.mark.parametrize("n", LENGTHS)
@pytest.mark.parametrize("size", [1, 1e-20, 1e35])
@pytest.mark.parametrize("masked", [0, 0.9])
def test_softmax_is_within_3e_5(n, size, masked):
    x = hard_rows(n) * np.float32(size)
    x[:, 1:][np.random.default_rng(3).random((len(x), n - 1)) < masked] = -np.inf
    powers = np.exp(x.astype(np.float64) - x.max(-1, keepdims=True))
    y = array(x).softmax().run().output
    np.testing.assert_allclose(y, powers / powers.sum(-1, keepdims=True), rtol=3e-5, atol=2.0**-126)
    assert not y[x == -np.inf].any()


def test_softmax_of_the_largest_floats_and_of_rows_that_have_no_answer():
    x = np.float32([[3e38, -3e38], [-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]])
    assert_same_bits(array(x).softmax().run().output, np.float32([[1, 0], *[[np.nan] * 2] * 3]))
