"""Saved jobs: they come back whole, nothing is lost in saving, and no file can do more than be refused."""

import json
import logging
import pickle
import shlex
import stat
import tracemalloc
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.device import saved
from q8mm.device.driver import Matrix
from q8mm.device.failures import keep, save_failure
from q8mm.device.job import Job
from q8mm.device.saved import JobFileError, load, save
from q8mm.simulator.config import MODES, Config, get_config
from support.operands import WEIGHT_FORMATS, assert_same_bits, random_operands, whole_blocks
from support.planted import plant

SAMPLE = Path(__file__).parents[1] / "data/jobs/format-1.q8job"
FUSED_SAMPLE = SAMPLE.with_name("format-1-fused.q8job")
JOB = Job(*random_operands(np.random.default_rng(0), "q8_0", 2, 3, 64))


def contents(job):
    return [(t.format, t.shape, t.tobytes()) for t in (job.w, job.x)]


def rewritten(path, change, *, source=SAMPLE, compression=zipfile.ZIP_STORED):
    """The sample with a changed manifest, and right CRCs."""
    with zipfile.ZipFile(source) as sample, zipfile.ZipFile(path, "w", compression) as archive:
        manifest = json.loads(sample.read("job.json"))
        change(manifest)
        archive.writestr("job.json", json.dumps(manifest))
        for name in sample.namelist()[1:]:
            archive.writestr(name, sample.read(name))
    return path


def test_the_sample_of_format_1_opens_whole():
    found = load(SAMPLE)
    assert [(format, shape, zlib.crc32(raw)) for format, shape, raw in contents(found.job)] == [
        ("q4_1", (3, 64), 3680205600),
        ("q8_1", (2, 64), 2731960815),
    ]
    assert found.job.expected().view(np.uint32).tolist() == [
        [1088314516, 3230716886, 1067616384],
        [3231498412, 1084743730, 1092984264],
    ]
    assert found.config == get_config(
        "rows=4,cols=2,bus_bytes=16,tile_m=64,tile_n=32,chunk_blocks=8,formats=q8_0+q4_1,features=,"
        "read_latency=20,write_latency=30,outstanding=4,bandwidth=0.5"
    )
    assert found.placement == {"w": Matrix(0x100000FF0, 42), "x": Matrix(0xFDE, 72), "y": Matrix(0x2FFC, 16)}
    assert (found.rtl_hash, found.seed, found.bench) == ("0123456789ab", 7, {"stall": 0.25})
    assert found.reason == "a sample of format 1"


def test_the_sample_of_format_2_opens_whole():
    found = load(SAMPLE.with_name("format-2.q8job"))
    assert [(format, shape, zlib.crc32(raw)) for format, shape, raw in contents(found.job)] == [
        ("q4_K", (2, 256), 578658516),
        ("q8_K", (1, 256), 1758409237),
    ]
    assert found.job.expected().view(np.uint32).tolist() == [[1130944643, 3272364058]]
    assert (found.config.formats, found.config.features) == (("q8_0", "q4_K", "mxfp4"), ("queue",))


def test_the_sample_with_every_field_opens_whole_and_runs():
    found = load(FUSED_SAMPLE)
    job = found.job
    assert job.features == found.config.features == MODES
    assert (job.shape, job.addend.shape) == ((2, 32, 160), (1, 32))
    arrays = job.w, job.x, job.sums, job.addend, job.table, job.expected()
    assert [zlib.crc32(array.tobytes()) for array in arrays] == [
        1544795619,
        3220079826,
        1803215061,
        336546579,
        21934092,
        1228701857,
    ]
    assert set(found.placement) == {"w", "x", "y", "sums", "addend"}
    with q8mm.Device("small") as device:
        stages = device.matmul(job.w, job.x, sums=job.sums).add(job.addend).relu().lookup(job.table)
        assert_same_bits(stages.quantize().run().output.data, job.expected())


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
def test_an_expression_is_saved_if_it_is_one_job(tmp_path, backend):
    rng = np.random.default_rng(5)
    w, x = random_operands(rng, "q8_0", 3, 64, 96)
    sums, residual = rng.standard_normal((2, 3, 64))
    with q8mm.Device("default") as device:
        options = {"backend": backend, "device": device, "save": tmp_path / "job"}
        one = q8mm.describe(q8mm.compress(w), x, sums=sums, **options).add(residual).relu().gelu()
        output = one.quantize().run().output
        with pytest.raises(ValueError, match="a single job"):
            one.relu().run()
    job = load(tmp_path / "job").job
    assert (job.features, job.dense_w().tobytes()) == (MODES, w.tobytes())
    assert_same_bits(job.expected(), output.data)


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
@pytest.mark.parametrize("shape", [(6, 9, 96), (0, 2, 32), (2, 0, 32), (2, 2, 0)])
def test_a_job_comes_back_whole(tmp_path, format, shape):
    m, n, k = shape
    w, x = random_operands(np.random.default_rng(1), format, m, n, whole_blocks(format, k), any_scale=True)
    job = Job(w[::2], x[::-1])
    found = load(save(tmp_path / "a b/job", job, "tiny,read_latency=9"))
    assert contents(found.job) == contents(job)
    assert found.config == get_config("tiny,read_latency=9")


def test_new_fields_of_job_are_stored_and_older_files_still_open(tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Later(Job):
        later_array: np.ndarray | None = None
        later_flag: bool = False

    monkeypatch.setattr(saved, "Job", Later)
    array = np.arange(6, dtype=np.float32).reshape(3, 2).T
    found = load(save(tmp_path / "job", Later(JOB.w, JOB.x, later_array=array, later_flag=True))).job
    assert_same_bits(found.later_array, array)
    assert found.later_flag is True
    assert load(SAMPLE).job.later_array is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(version=3), "format version 3.*upgrade"),
        (lambda m: m.update(kind="other"), "another kind"),
        (lambda m: m["job"]["w"].update(shape=[1 << 40, 1 << 40]), "but the buffer has 120"),
        (lambda m: m["job"]["w"].update(shape=[1, 192]), "K differs"),
        (lambda m: m["job"].update(code="print(1)"), "no field 'code'"),
        (lambda m: m["job"].update(w={"dtype": "O", "shape": [15]}), "unknown type 'O'"),
        (lambda m: m["config"].update(rows=3), "rows must be a power of two"),
        (lambda m: m["config"].pop("tile_m"), "tile_m"),
        (lambda m: m["config"].pop("features"), "features"),
        (lambda m: m["placement"]["y"].update(stride=-4), "does not fit"),
        (lambda m: m.update(reason="x" * (1 << 21)), "job.json claims more than"),
    ],
)
def test_a_newer_or_absurd_file_is_refused(tmp_path, change, message):
    with pytest.raises(JobFileError, match=message):
        load(rewritten(tmp_path / "job", change))


def test_a_small_file_cannot_ask_for_much_memory(tmp_path):
    with pytest.raises(JobFileError, match="compressed"):
        load(rewritten(tmp_path / "packed", lambda _: None, compression=zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(SAMPLE) as sample, zipfile.ZipFile(tmp_path / "vast", "w") as archive:
        manifest = json.loads(sample.read("job.json"))
        for name in "wx":
            manifest["job"][name]["shape"] = [1 << 20, 0]
            archive.writestr(name, b"")
        archive.writestr("job.json", json.dumps(manifest))
    with pytest.raises(JobFileError, match="1048576×1048576×0 is over the limits"):
        load(tmp_path / "vast")


def test_other_files_are_refused_and_a_pickle_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Touch()))
    np.savez(tmp_path / "arrays.npz", w=np.array([Touch()]))
    with zipfile.ZipFile(tmp_path / "deep", "w") as archive:
        archive.writestr("job.json", "[" * 100_000)
    for name in ("pickle", "arrays.npz", "deep", "missing", "."):
        with pytest.raises(JobFileError, match=str(tmp_path)):
            load(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_fuzzed_bytes_give_a_refusal_or_the_same_job(tmp_path):
    rng = np.random.default_rng(2)
    raw, whole, path = SAMPLE.read_bytes(), load(SAMPLE), tmp_path / "job"
    variants = [raw[:end] for end in range(0, len(raw), 7)]
    variants += [
        raw[:i] + bytes([raw[i] ^ 1 << rng.integers(8)]) + raw[i + 1 :] for i in range(0, len(raw), 2)
    ]
    variants += [raw[:i] + b"\xff\xff\xff\x7f" + raw[i + 4 :] for i in range(len(raw) - 200, len(raw))]
    refused = 0
    tracemalloc.start()
    try:
        for variant in variants:
            path.write_bytes(variant)
            try:
                found = load(path)
            except JobFileError:
                refused += 1
            else:  # ZIP has fields that mean nothing to us, such as dates.
                assert contents(found.job) == contents(whole.job)
                assert {**vars(found), "job": None} == {**vars(whole), "job": None}
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()
    assert refused > 0.8 * len(variants)


@pytest.mark.parametrize("source", [SAMPLE, FUSED_SAMPLE])
def test_fuzzed_manifests_give_a_refusal_or_a_job_that_runs(tmp_path, source):
    def places(node, path=()):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            yield (*path, key)
            yield from places(node[key], (*path, key))

    with zipfile.ZipFile(source) as sample:
        paths = list(places(json.loads(sample.read("job.json"))))
    assert len(paths) > 40
    for *parents, key in paths:
        for value in (None, True, -1, 0, 1 << 70, 1.5, float("nan"), "", "q8_0", [], [[2]], {}, {"a": []}):

            def change(node, parents=parents, key=key, value=value):
                for parent in parents:
                    node = node[parent]
                node[key] = value

            try:
                found = load(rewritten(tmp_path / "job", change, source=source))
            except JobFileError:
                continue
            assert found.job.shape == load(source).job.shape
            assert len(found.job.expected()) == 2
            assert get_config(found.config.name) == found.config


def test_saving_replaces_only_a_saved_job_and_only_with_a_whole_one(tmp_path, monkeypatch):
    (tmp_path / "model.gguf").write_bytes(b"GGUF")
    with pytest.raises(FileExistsError, match="not a saved job"):
        save(tmp_path / "model.gguf", JOB)
    assert (tmp_path / "model.gguf").read_bytes() == b"GGUF"

    save(tmp_path / "job", JOB, seed=1)
    save(tmp_path / "job", JOB, seed=2)

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        save(tmp_path / "job", JOB, seed=3)
    assert load(tmp_path / "job").seed == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job", "model.gguf"]


def test_failures_are_private_and_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.delenv("Q8MM_FAILURES")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    paths = [save_failure(JOB, Config(), seed=seed) for seed in range(3)]
    assert [load(path).seed for path in paths] == [0, 1, 2]
    assert paths[0].parent == tmp_path / "q8mm/failures"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (paths[0], paths[0].parent)] == [0o600, 0o700]


def test_the_replay_command_quotes_its_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path / "it's $here"))
    words = shlex.split(keep(JOB, Config(), rtl=tmp_path / "a b.f").partition("Replay it: ")[2])
    (path,) = (tmp_path / "it's $here").iterdir()
    assert words == ["q8mm-sim", "--replay", str(path), "--rtl", str(tmp_path / "a b.f"), "--waves"]


@pytest.mark.parametrize("backend", ["cpu", "rtl"])
def test_matmul_saves_its_job_on_request(tmp_path, backend):
    x = np.random.default_rng(3).standard_normal((2, 3, 64))
    with q8mm.Device("tiny") as device:
        y = q8mm.matmul(JOB.w, x, backend=backend, device=device, save=tmp_path / "job")
    found = load(tmp_path / "job")
    assert_same_bits(found.job.expected(), y.reshape(6, 3))
    assert found.config == get_config("tiny")


def test_a_fault_saves_its_job_and_a_failure_to_save_does_not_hide_it(tmp_path, monkeypatch, caplog):
    w, x = random_operands(np.random.default_rng(4), "q8_0", 2, 3, 0)
    rtl = plant(tmp_path)
    with q8mm.Device("tiny", rtl=rtl) as device:
        monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path / "failures"))
        with pytest.raises(q8mm.RtlError, match=r"^hang") as caught:
            device.submit(w, x).result()
        (path,) = (tmp_path / "failures").iterdir()
        assert f"q8mm-sim --replay {path} --rtl {rtl}" in str(pickle.loads(pickle.dumps(caught.value)))
        found = load(path)
        assert (found.job.shape, found.config, found.rtl_hash) == ((2, 3, 0), device.config, device.rtl_hash)
        assert found.reason.startswith("hang")

        monkeypatch.setenv("Q8MM_FAILURES", str(path / "under a file"))
        with caplog.at_level(logging.WARNING), pytest.raises(q8mm.RtlError, match=r"(?s)^hang.*not be saved"):
            device.run(w, x)
        assert "under a file" in caplog.text
