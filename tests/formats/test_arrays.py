"""Arrays on their way in, with masks or from PyTorch, and quantised tensors in NumPy's hands."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import q8mm
from q8mm import cpu, golden
from q8mm.dispatch.shim import dispatch

# Of eight bits, so that bfloat16 holds them.
VALUES = np.random.default_rng(0).integers(-127, 128, (128, 64)).astype(np.float32)
W = q8mm.quantize(VALUES[:64])
ROWS, XQ = VALUES[64:], q8mm.quantize(VALUES[64:])


def described():
    return q8mm.describe(W, ROWS, backend="cpu")


# Each takes a function that puts an array into the form under test.
DOORS = {
    "quantize": lambda form: q8mm.quantize(form(ROWS)).data,
    "a list of rows": lambda form: q8mm.quantize([[form(row) for row in ROWS]]).data,
    "x": lambda form: q8mm.matmul(W, form(ROWS), backend="cpu"),
    "route": lambda form: q8mm.route(W, form(ROWS)).reason,
    "sums": lambda form: q8mm.matmul(W, ROWS, sums=form(ROWS), backend="cpu"),
    "golden sums": lambda form: golden.matmul(W, XQ, form(ROWS)),
    "cpu sums": lambda form: cpu.compile_loops("q8_0") or cpu.matmul(W, XQ, form(ROWS)),
    "bias": lambda form: described().add(form(ROWS[0])).run().output,
    "table": lambda form: described().lookup(form(VALUES[:, :2])).run().output,
    "fitted function": lambda form: q8mm.fit_table(lambda x: form(np.full(x.shape, 3, np.float32))),
    "kernel": lambda form: q8mm.conv1d(form(ROWS[:, None]), VALUES[:1], backend="cpu"),
    "signal": lambda form: q8mm.conv1d(ROWS[:, None], form(VALUES[:1]), backend="cpu"),
    "mismatches": lambda form: golden.mismatches(form(ROWS), VALUES[:64]),
    "compare": lambda form: bool(q8mm.compare(W, ROWS, form(ROWS))),
    "reference": lambda form: bool(q8mm.compare(W, ROWS, ROWS, reference=lambda w, x: form(ROWS))),
}
every_door = pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)


def masked(array):
    return np.ma.array(array, mask=np.arange(array.size).reshape(array.shape) == 0)


@every_door
def test_masked_values_are_refused_and_an_empty_mask_changes_nothing(door):
    with pytest.raises((ValueError, q8mm.Error), match=r"masked values.*filled"):
        door(masked)
    np.testing.assert_array_equal(door(lambda array: np.ma.array(array, mask=False)), door(np.array))


def test_masked_bytes_and_the_masked_constant_are_refused():
    with pytest.raises(ValueError, match="masked values"):
        q8mm.from_bytes(masked(W.data), "q8_0", W.shape)
    with pytest.raises(ValueError, match="masked values"):
        q8mm.quantize([np.ma.masked] + [1.0] * 31)


class Tensor:
    """As much of `torch.Tensor` as matters, with its refusals."""

    def __init__(self, values, dtype, requires_grad):
        self._values, self.dtype, self.requires_grad = values, dtype, requires_grad

    def is_floating_point(self):
        return "float" in self.dtype

    def detach(self):
        return Tensor(self._values, self.dtype, False)

    def float(self):
        return Tensor(self._values, "float32", self.requires_grad)

    def numpy(self, *, force=False):
        if self.requires_grad and not force:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad")
        if self.dtype == "bfloat16":
            raise TypeError("Got unsupported ScalarType BFloat16")
        return self._values.astype(self.dtype)

    def __array__(self, dtype=None):
        return self.numpy()


@pytest.fixture
def tensor(monkeypatch):
    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(Tensor=Tensor, float16="float16", float64="float64")
    )
    return Tensor


@every_door
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_pytorch_tensors_that_require_gradients(tensor, door, dtype):
    np.testing.assert_array_equal(door(lambda array: tensor(array, dtype, True)), door(np.array))


def test_pytorch_integers_are_refused_as_numpys_are(tensor):
    with pytest.raises(TypeError, match="int8"):
        q8mm.quantize(tensor(ROWS, "int8", False))


@pytest.mark.parametrize("kind", [lambda tensor: tensor, q8mm.compress], ids=["dense", "sparse"])
def test_numpy_is_given_a_tensors_values(tmp_path, kind):
    a, same, other = kind(W), kind(q8mm.quantize(VALUES[:64])), kind(XQ)
    for equal in (np.array_equal, np.allclose):
        assert (equal(a, same), equal(a, W.dequantize()), equal(a, other)) == (True, True, False)
    with pytest.raises(AssertionError):
        np.testing.assert_array_equal(a, other)
    np.save(tmp_path / "a.npy", a)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), W.dequantize(), strict=True)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(a, copy=False)
    with pytest.raises(TypeError, match="already quantised"):
        q8mm.quantize([a])


@pytest.mark.parametrize("kind", [lambda tensor: tensor, q8mm.compress], ids=["dense", "sparse"])
def test_tensors_compare_by_their_content(kind):
    a, same = kind(W), q8mm.from_bytes(W.tobytes(), "q8_0", W.shape)
    assert (a == same, same == a, a == kind(same), a != same, len({a, same})) == (True, True, True, False, 1)
    for other in (kind(XQ), q8mm.from_bytes(W.tobytes(), "q8_0", (32, 128)), W[:-1], None):
        assert (a == other, a != other) == (False, True)
    np.testing.assert_array_equal(a == 0, W.dequantize() == 0)
    np.testing.assert_array_equal(a != ROWS, W.dequantize() != ROWS)


def test_the_same_bytes_in_another_format_are_another_tensor():
    assert q8mm.from_bytes(bytes(18), "q4_0", 32) != q8mm.from_bytes(bytes(18), "iq4_nl", 32)


@pytest.mark.parametrize("make", [lambda: dispatch(W, ROWS), lambda: q8mm.quantize_kernel(ROWS[:, None])])
def test_what_only_holds_a_tensor_says_where_that_is(make):
    for check in (np.array_equal, lambda a, b: a == b):
        with pytest.raises(TypeError, match="its values are in"):
            check(make(), make())
