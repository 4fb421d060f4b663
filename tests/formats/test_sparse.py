"""Bitmap-sparse weights: their layout, their results and cycles, and malformed streams."""

import pickle
import struct
from collections import Counter

import numpy as np
import pytest

import q8mm
from q8mm.device import cut
from q8mm.device.driver import JobError
from q8mm.formats import sparse
from q8mm.formats.sparse import SparseTensor, smaller_of
from support.operands import assert_same_bits, pruned_weights, random_blocks
from support.spy import spied

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(9)


def documented_bytes(w):
    """The layout of docs/sparse.md, a byte at a time."""
    n, k = w.shape
    panels, columns = -(-n // 32), -(-k // 128)
    room = -(-4 * (columns + 1) // 64) * 64
    index, records = b"", b""
    for top in range(0, n, 32):
        entries = b""
        for column in range(columns + 1):
            entries += struct.pack("<I", panels * room + len(records))
            for row in w.blocks[top : top + 32] if column < columns else ():
                blocks = row[4 * column :][:4]
                quants = blocks["qs"].tobytes()
                bitmap = sum(1 << place for place, quant in enumerate(quants) if quant)
                kept = quants.replace(b"\0", b"")
                body = blocks["d"].tobytes().ljust(8, b"\0") + bitmap.to_bytes(16, "little") + kept
                body += bytes(len(kept) % 2)
                records += struct.pack("<H", 2 + len(body)) + body
        index += entries.ljust(room, b"\0")
    return index + records


@pytest.mark.parametrize("shape", [(1, 32), (33, 160), (100, 2080), (64, 128), (0, 32), (40, 0)])
@pytest.mark.parametrize("zeros", [0, 0.6, 1])
def test_the_layout_is_as_documented_and_loses_nothing(rng, monkeypatch, shape, zeros):
    monkeypatch.setattr(sparse, "_SLAB_RECORDS", 1200)
    w = pruned_weights(rng, shape, zeros, any_scale=True)
    packed = q8mm.compress(w)
    assert packed.tobytes() == documented_bytes(w)
    assert (
        packed.decompress().tobytes()
        == pickle.loads(pickle.dumps(packed)).decompress().tobytes()
        == w.tobytes()
    )
    assert_same_bits(packed.dequantize(), w.dequantize())
    for rows in (
        slice(32, 96),
        slice(32, None),
        slice(32),
        slice(3, 40),
        slice(None, None, -2),
        slice(32, 0),
    ):
        assert packed[rows].tobytes() == q8mm.compress(w[rows]).tobytes() == documented_bytes(w[rows])


def test_results_equal_those_of_the_dense_tensor(core, ggml, rng):
    stalling, _ = spied(stall=0.3)
    for _ in range(40):
        m, n = rng.choice([1, 2, 9, 129], p=[0.4, 0.3, 0.2, 0.1]), rng.choice([1, 31, 32, 33, 129, 200])
        k = 32 * rng.choice([1, 3, 4, 5, 18, 33, 67])
        w = pruned_weights(rng, (n, k), rng.choice([0, 0.5, 0.95, 1]), any_scale=rng.random() < 0.3)
        x = random_blocks(rng, "q8_0", (m, k))
        for options in (
            {"backend": "rtl", "device": core if rng.random() < 0.5 else stalling},
            {"backend": "cpu"},
        ):
            assert_same_bits(q8mm.matmul(q8mm.compress(w), x, **options), ggml.matmul(w, x))


@pytest.mark.parametrize("shape", [(0, 3, 32), (2, 0, 32), (2, 40, 0)])
def test_empty_shapes(core, rng, shape):
    m, n, k = shape
    y = core.run(q8mm.compress(pruned_weights(rng, (n, k), 0.5)), np.ones((m, k))).output
    assert_same_bits(y, np.zeros((m, n), np.float32))


def speedups(core, rng, shape, shares):
    m, n, k = shape
    x, dense = random_blocks(rng, "q8_0", (m, k)), None
    for zeros in shares:
        w = pruned_weights(rng, (n, k), zeros)
        dense = dense or core.run(w, x).cycles  # They do not depend on the values.
        result = core.run(q8mm.compress(w), x)
        assert_same_bits(result.output, q8mm.matmul(w, x, backend="cpu"))
        yield dense / result.cycles


def test_zeros_save_cycles_with_one_activation_row(core, rng):
    half, most = speedups(core, rng, (1, 4096, 4096), (0.5, 0.8))
    assert half >= 1.4
    assert most >= 2.1


@pytest.mark.parametrize(
    "shape", [(128, 1536, 576), pytest.param((128, 4096, 4096), marks=pytest.mark.nightly)]
)
def test_many_activation_rows_lose_at_most_5_percent(core, rng, shape):
    assert min(speedups(core, rng, shape, (0, 0.5, 0.8))) >= 1 / 1.05


def test_cutting_a_large_matmul_does_not_compress_again(core, ggml, rng, monkeypatch):
    w, x = pruned_weights(rng, (900, 96), 0.5), random_blocks(rng, "q8_0", (2, 96))
    packed = q8mm.compress(w)
    monkeypatch.setattr(cut, "_STARTS", 0.01)
    for name in ("_pack", "_unpack"):
        monkeypatch.delattr(sparse, name)
    result = core.run(packed, x)
    assert result.jobs > 2
    assert_same_bits(result.output, ggml.matmul(w, x))


def test_only_what_gains_is_compressed(rng):
    for k in (32, 160, 576, 1024):
        for zeros in np.linspace(0, 1, 21):
            w = pruned_weights(rng, (64, k), zeros)
            ratio = q8mm.compress(w).nbytes / w.nbytes
            assert ratio < 1 if isinstance(smaller_of(w), SparseTensor) else ratio > 0.97
    for other in (
        q8mm.quantize(np.zeros(shape), format) for shape, format in (((8, 256), "q4_0"), (256, "q8_0"))
    ):
        assert smaller_of(other) is other


def test_a_core_without_the_feature_refuses_and_auto_uses_the_cpu(ggml, rng):
    w, x = pruned_weights(rng, (8, 64), 0.5), random_blocks(rng, "q8_0", (2, 64))
    packed = q8mm.compress(w)
    with q8mm.Device("tiny") as tiny:
        with pytest.raises(ValueError, match="lacks the feature sparse"):
            tiny.run(packed, x)
        assert q8mm.route(packed, x, min_macs=0, device=tiny).backend == "cpu"
        assert_same_bits(q8mm.matmul(packed, x, min_macs=0, device=tiny), ggml.matmul(w, x))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda w: q8mm.compress(np.ones((2, 32))), TypeError, "quantise first"),
        (lambda w: q8mm.compress(q8mm.quantize(np.ones((2, 32)), "q4_0")), ValueError, "only a q8_0 matrix"),
        (lambda w: q8mm.compress(q8mm.quantize(np.ones((2, 2, 32)))), ValueError, "only a q8_0 matrix"),
        (lambda w: w[0], TypeError, "slice of rows"),
        (lambda w: SparseTensor(w.data, (1 << 20, 64)), ValueError, "bytes, not"),
        (lambda w: SparseTensor(w.data, (2, 48)), ValueError, "48"),
        (lambda w: SparseTensor(w.data.view(np.int8), w.shape), ValueError, "not int8"),
        (lambda w: q8mm.matmul(w, np.ones(32)), ValueError, "K differs"),
    ],
)
def test_bad_arguments_are_refused(rng, call, kind, message):
    with pytest.raises(kind, match=message):
        call(q8mm.compress(pruned_weights(rng, (2, 64), 0.5)))


def test_a_tensor_does_not_follow_a_buffer_that_changes(rng):
    packed = q8mm.compress(pruned_weights(rng, (2, 64), 0.5))
    data = packed.data.copy()
    again = SparseTensor(data, packed.shape)
    data[...] = 0
    assert again.tobytes() == packed.tobytes()


# Weights of 70×160 have three panels. Each has three entries in 64 bytes, and the records follow them.
FIRST_RECORD = 3 * 64


def changed(at, dtype, change):
    def damage(data):
        place = data[at:][: np.dtype(dtype).itemsize].view(dtype)
        place[0] = change(int(place[0]))
        return data

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        changed(0, "<u4", lambda entry: entry + 1),
        changed(0, "<u4", lambda entry: 0),
        changed(64, "<u4", lambda entry: 0xFFFFFFFE),
        changed(8, "<u4", lambda entry: FIRST_RECORD),
        changed(8, "<u4", lambda entry: entry - 2),
        changed(8, "<u4", lambda entry: entry + 2),
        changed(128 + 8, "<u4", lambda entry: entry + 2),
        changed(FIRST_RECORD, "<u2", lambda length: 0),
        changed(FIRST_RECORD, "<u2", lambda length: length + 1),
        changed(FIRST_RECORD, "<u2", lambda length: length + 2),
        changed(FIRST_RECORD, "<u2", lambda length: 0xFFFE),
        changed(FIRST_RECORD + 10, "<u4", lambda bitmap: 0xFFFFFFFF),
        lambda data: data[:-2],
        np.zeros_like,
        lambda data: np.full_like(data, 0xFF),
    ],
)
def test_a_malformed_stream_is_an_error_on_either_path(core, ggml, rng, damage):
    w, x = pruned_weights(rng, (70, 160), 0.5), random_blocks(rng, "q8_0", (2, 160))
    good = q8mm.compress(w)
    bad = SparseTensor(damage(good.data.copy()), good.shape)
    with pytest.raises(JobError, match="bad_stream"):
        core.run(bad, x)
    with pytest.raises(ValueError, match="malformed"):
        q8mm.matmul(bad, x, backend="cpu")
    assert_same_bits(core.run(good, x).output, ggml.matmul(w, x))


def test_fuzzed_streams_never_hang_or_stray_and_the_next_job_is_right(ggml, rng, monkeypatch):
    """The simulated memory maps the operands alone, so a stray access gives another error."""
    device, port = spied(stall=0.1)
    monkeypatch.setattr(port, "reset", lambda: None)  # The core has to recover by itself.
    monkeypatch.setattr(device, "_advise", lambda *_: "")  # Saves no files.
    outcomes = Counter()
    for m, n, k in ((1, 70, 160), (9, 33, 1120), (2, 140, 32)):
        w, x = pruned_weights(rng, (n, k), 0.8), random_blocks(rng, "q8_0", (m, k))
        good, y = q8mm.compress(w), ggml.matmul(w, x)
        for _ in range(120):
            data = good.data.copy()
            places = rng.integers(rng.choice([48, 400, data.size]), size=rng.choice([1, 1, 3, 30]))
            data[places] ^= rng.integers(1, 256, places.size, np.uint8)
            bad = SparseTensor(data, good.shape)
            try:
                expected = ggml.matmul(bad.decompress(), x)
            except ValueError:
                expected = None
            try:
                output, outcome = device.run(bad, x).output, "ran"
            except JobError as error:
                output, outcome = None, error.name
            if expected is not None:
                assert_same_bits(output, expected)
            outcomes[outcome] += 1
            assert_same_bits(device.run(good, x).output, y)
    assert outcomes.keys() == {"ran", "bad_stream"}
    assert min(outcomes.values()) > 50
