"""References, tolerances and what a comparison tells."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.debug.mismatch import explain, mode_words
from q8mm.debug.random_jobs import random_start
from q8mm.device.failures import replay_command
from q8mm.device.job import Job
from q8mm.formats.samples import random_tensor
from q8mm.reference import Arithmetic, Comparison, Reference, exact
from q8mm.simulator.config import get_config
from support.operands import WEIGHT_FORMATS, assert_same_bits


def operands(format="q8_0", m=6, n=64, k=1024):
    rng = np.random.default_rng(0)
    w = random_tensor(rng, format, (n, k))
    return w, random_tensor(rng, w.spec.activation, (m, k))


def in_float32(w, x):
    return x.dequantize() @ w.dequantize().T


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
def test_rounding_is_told_from_a_lost_block_and_the_advice_holds(format):
    w, x = operands(format)
    y = golden.matmul(w, x)
    assert q8mm.compare(w, x, y)
    rounded = q8mm.compare(w, x, y, reference="exact")
    assert not rounded
    assert "rounding alone. If that is meant, try --reference exact --tolerance 1e-05" in str(rounded)
    assert q8mm.compare(w, x, y, reference="exact", tolerance=1e-5)
    assert "every bit equals the exact sum" in str(q8mm.compare(w, x, exact.matmul(w, x)))
    y[2, 3] = golden.running_sums(w, x, 2, 3)[-2]
    lost = q8mm.compare(w, x, y, reference="exact", tolerance=1e-5)
    assert lost.mismatches.tolist() == [[2, 3]]
    assert "more than the rounding" in str(lost)


def test_a_mismatch_gives_its_errors_against_both():
    job = Job(*operands())
    y = job.expected()
    y[0, :2] += 3e3, -4e3
    y[1, 0] = np.nan
    errors = Comparison(job, y).errors
    for each in errors.values():
        assert (each.largest, each.rms, each.non_finite) == pytest.approx((4e3, 5e3 / 383**0.5, 1), 1e-4)
    text = explain(job, y, get_config("tiny"))
    for name in ("ggml:          ", "the exact sum: "):
        assert f"error against {name} largest 4e+03, RMS 255, and 1 finite on one side only" in text


def test_the_tolerance_is_a_share_of_the_terms_magnitudes():
    w, x = operands()
    y, sizes = exact.matmul(w, x), exact.magnitudes(w, x)
    for share, failing in ((0.99e-3, 0), (-0.99e-3, 0), (1.01e-3, y.size), (-1.01e-3, y.size)):
        moved = (y + share * sizes).astype(np.float32)
        assert len(q8mm.compare(w, x, moved, reference="exact", tolerance=1e-3).mismatches) == failing


@pytest.mark.parametrize(
    ("actual", "expected", "passes"),
    [
        (np.inf, np.nan, True),
        (-np.inf, np.inf, True),
        (1, np.inf, False),
        (np.nan, 1, False),
        (-0.0, 0, True),
    ],
)
def test_with_a_tolerance_what_is_not_finite_matches_only_its_like(actual, expected, passes):
    w, x = operands(m=1, n=1)
    options = {"reference": lambda *_: [[expected]]}
    assert bool(q8mm.compare(w, x, np.float32([[actual]]), **options, tolerance=1e30)) == passes
    assert not q8mm.compare(w, x, np.float32([[actual]]), **options)


@pytest.mark.parametrize("stages", ["sums", "addend", "relu", "table", "quantize", "addend table quantize"])
def test_stages_carry_the_tolerance_and_no_more(stages):
    rng = np.random.default_rng(0)
    w = q8mm.quantize(rng.normal(0, 0.1, (256, 256)))
    values = {name: rng.standard_normal((40, 256), np.float32) for name in ("sums", "addend")}
    values |= {"table": rng.standard_normal((128, 2), np.float32), "relu": True, "quantize": True}
    job = Job(w, q8mm.quantize(rng.standard_normal((40, 256))))
    job = replace(job, **{name: values[name] for name in stages.split()})
    y, sizes = exact.matmul(w, job.x, job.sums), exact.magnitudes(w, job.x, job.sums)
    near, far = (
        (y + share * sizes * rng.uniform(-1, 1, y.shape)).astype(np.float32) for share in (0.0099, 0.1)
    )
    reference = Reference("exact", 0.01)
    assert explain(job, job.apply_stages(near), get_config("tiny"), reference) is None
    assert "beyond the tolerance 0.01" in explain(job, job.apply_stages(far), get_config("tiny"), reference)


@pytest.mark.parametrize("seed", range(4))
def test_any_mode_carries_a_tolerance_and_shows_a_wrong_output(seed):
    rng, config, reference, modes = (
        np.random.default_rng(seed),
        get_config("small"),
        Reference("exact", 1e-4),
        set(),
    )
    for _ in range(60):
        job = random_start(rng, config, 1, in_range=True)[0].job
        w = job.dense_w()
        sums, sizes = exact.matmul(w, job.x, job.sums), exact.magnitudes(w, job.x, job.sums)
        if not (sums.size and np.all(np.abs(sizes) < 1e6) and np.isfinite(job.expected()).all()):
            continue
        y = job.apply_stages((sums + 0.9e-4 * sizes * rng.uniform(-1, 1, sums.shape)).astype(np.float32))
        assert explain(job, y, config, reference) is None
        y = job.expected()
        y[0, -1] = y[0, -1] ^ 0x40 if job.quantize else np.nan
        text = explain(job, y, config)
        assert all(word in text for word in ["first: row 0", *mode_words(job)])
        modes.update(job.mode)
    assert {"stream", "reduce", "mul", "exp", "scale"} <= modes


@pytest.mark.parametrize(("format", "byte"), [("q8_1", 3), ("q8_K", 290)])
def test_a_tolerance_does_not_excuse_a_wrong_sum_in_a_block(format, byte):
    job = Job.streaming(np.ones((1, 256), np.float32), quantize=True, y_format=format)
    y = job.expected()
    y[0, byte] ^= 4
    assert "in 1×256 floats" in explain(job, y, get_config("small"), Reference(tolerance=1e-3))


def test_a_function_is_named_by_its_file_and_may_import_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("/nowhere")  # This restores the path afterwards.
    (tmp_path / "beside_the_idea.py").write_text("FACTOR = 2")
    (tmp_path / "an idea.py").write_text(
        "import q8mm.golden\nfrom beside_the_idea import FACTOR\n"
        "def twice(w, x): return FACTOR * q8mm.golden.matmul(w, x)"
    )
    w, x = operands()
    reference = Reference("an idea.py:twice", 1e-6)
    assert_same_bits(reference.arithmetic(w, x), 2 * golden.matmul(w, x))
    options = shlex.split(replay_command("job", reference=reference))[3:7]
    assert options == ["--reference", f"{tmp_path}/an idea.py:twice", "--tolerance", "1e-06"]
    assert Arithmetic(in_float32).name == f"{__file__}:in_float32"


@pytest.mark.parametrize(
    ("source", "chosen", "message"),
    [
        ("", "exakt", "names no arithmetic"),
        ("", "other.py:f", "there is no file"),
        ("f = 1", "idea.py:f", "has no function f"),
        ("def f(:", "idea.py:f", "(?s)cannot be imported.*SyntaxError"),
        ("def f(w, x):\n  1 / 0", "idea.py:f", r'(?s)f failed.*idea.py", line 2.*ZeroDivisionError'),
        ("def f(w, x): return w.dequantize() @ x.dequantize().T", "idea.py:f", r"\(6, 64\), not float32"),
        ("def f(w, x): pass", "idea.py:f", "not object"),
    ],
)
def test_a_bad_function_is_named(tmp_path, monkeypatch, source, chosen, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("/nowhere")
    (tmp_path / "idea.py").write_text(source)
    with pytest.raises((ValueError, q8mm.Error), match=message):
        Arithmetic(chosen)(*operands())


def test_other_arithmetic_is_a_backend_with_the_cores_stages(monkeypatch):
    monkeypatch.setenv("Q8MM_CACHE", "/dev/null/cache")  # Nothing may be built.
    w, x = operands(m=128)
    y = in_float32(w, x)
    assert_same_bits(q8mm.matmul(w, x, backend=in_float32), y)
    assert_same_bits(q8mm.matmul(w, x, backend=in_float32, sums=y), y + y)
    fused = q8mm.describe(w, x, backend=in_float32).relu().add(y).run()
    assert_same_bits(fused.output, np.maximum(y, 0) + y)
    assert fused.route.reason == "the backend is in_float32"
    monkeypatch.setenv("Q8MM_BACKEND", "exact")
    assert_same_bits(q8mm.matmul(w, x), exact.matmul(w, x))
