"""The exact sum, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import q8mm
from q8mm import golden
from q8mm.formats.samples import SCALES, random_tensor
from q8mm.reference import exact
from q8mm.reference.blas import one_thread
from support.operands import WEIGHT_FORMATS, assert_same_bits


def terms(w, x):
    """Those of one row of each, as (scale, scale, integer)."""
    lanes = w.spec.partial_sums
    for a, b in zip(
        map(w.spec.unpack, w.blocks[0, :, None]), map(x.spec.unpack, x.blocks[0, :, None]), strict=True
    ):
        a, b = ({name: value[0] for name, value in fields.items()} for fields in (a, b))
        for lane in range(lanes):
            yield a["d"], b["d"], a["q"][lane::lanes].astype(int) @ b["q"][lane::lanes]
        if "m" in a:
            yield a["m"], b["s"], 1
        if "mins" in a:
            yield -a["dmin"], b["d"], a["mins"].astype(int) @ b["bsums"]


def nearest_float32(value):
    step = Fraction(2) ** -149
    while abs(value) >= step * 2**24:
        step *= 2
    return np.float32(np.copysign(float(round(value / step) * step), float(value)))


@pytest.mark.parametrize("scales", SCALES)
@pytest.mark.parametrize("format", WEIGHT_FORMATS)
@np.errstate(all="ignore")
def test_the_sum_is_rounded_once(format, scales, monkeypatch):
    monkeypatch.setattr(exact, "_TILE_ROWS", 3)
    rng = np.random.default_rng(0)
    w = random_tensor(rng, format, (5, 512), scales)
    x = random_tensor(rng, w.spec.activation, (4, 512), scales)
    # Starting from minus ggml's result leaves only its error, which float64 alone would get wrong.
    for sums in (np.zeros((4, 5), np.float32), -np.nan_to_num(golden.matmul(w, x))):
        expected, sizes = np.empty_like(sums), np.empty(sums.shape)
        for row, column in np.ndindex(sums.shape):
            factors = [(sums[row, column], 1, 1), *terms(w[column : column + 1], x[row : row + 1])]
            rough = np.prod(np.array(factors, np.float64), axis=1)
            expected[row, column], sizes[row, column] = rough.sum(), np.abs(rough).sum()
            if np.isfinite(rough).all():
                total = sum(Fraction(float(a)) * Fraction(float(b)) * int(dot) for a, b, dot in factors)
                expected[row, column] = nearest_float32(total)
        assert_same_bits(exact.matmul(w, x, sums), expected)
        finite = np.isfinite(sizes)
        np.testing.assert_allclose(exact.magnitudes(w, x, sums)[finite], sizes[finite], 1e-9)


def row(*scales):
    return q8mm.from_bytes(
        b"".join(np.float16(d).tobytes() + b"\1" + bytes(31) for d in scales),
        "q8_0",
        shape=(1, 32 * len(scales)),
    )


@pytest.mark.parametrize(("last", "expected"), [(2**-24, 2**30 + 128), (0, 2**30), (-(2**-24), 2**30)])
def test_a_term_that_float64_would_lose_breaks_a_tie(last, expected):
    assert exact.matmul(row(2**15, 8, last), row(2**15, 8, 2**-24)).item() == expected


def test_an_empty_sum_is_its_start():
    assert_same_bits(exact.matmul(row(), row(), np.float32([[-0.0]])), np.float32([[-0.0]]))
    assert_same_bits(exact.matmul(row(), row()), np.float32([[0.0]]))


def test_blas_gets_its_threads_back_in_whatever_order_its_users_leave():
    def threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    with threadpool_limits(2):
        first, second = one_thread(), one_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert 1 in threads()
        assert threads() == {2}
