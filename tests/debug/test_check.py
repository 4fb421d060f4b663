"""`q8mm check`, on real models, on odd ones and on a wrong core."""

import json
import re

import numpy as np
import pytest

from q8mm.commands.main import main
from q8mm.debug.saved import load
from support.gguf_files import write_model
from support.operands import WEIGHT_FORMATS
from support.planted import plant


def check(capsys, *arguments):
    status = main(["check", *map(str, arguments), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert status == (0 if report["passed"] else 1)
    return report


def test_no_bit_differs_in_smollm2(smollm2, capsys):
    report = check(capsys, smollm2("q8_0"), "--config", "default")
    assert (report["passed"], report["checked"], report["config"]) == (True, 211, "default")
    assert all(m["format"] == "q8_0" and m["cycles"] > 0 and not m["differing"] for m in report["matrices"])
    assert [tensor["reason"] for tensor in report["left_out"]] == ["not a matrix"] * 61


@pytest.mark.nightly
@pytest.mark.parametrize("format", ["q4_0", "q5_0", "q4_1", "q5_1", "q4_k_m"])
def test_no_bit_differs_in_smollm2_in_other_formats(smollm2, capsys, format):
    report = check(capsys, smollm2(format), "--config", "default")
    assert (report["passed"], report["checked"]) == (True, 211)
    # Rows of 576 are no whole K-quant blocks, so llama-quantize falls back for most matrices.
    wanted = {"q4_K", "q6_K", "q5_0"} if format == "q4_k_m" else {format}
    assert {m["format"] for m in report["matrices"]} == {*wanted, "q8_0"}


def test_all_formats_and_experts_are_checked_alike_by_any_workers(tmp_path, capsys):
    tensors = {format: (format, (9, 512)) for format in WEIGHT_FORMATS}
    model = write_model(tmp_path / "m.gguf", **tensors, experts=("q4_K", (3, 5, 256)))
    one, three = (check(capsys, model, "--config", "small", "--rows", 3, "--workers", n) for n in (1, 3))
    assert one["passed"]
    assert [m["name"] for m in one["matrices"]] == [*WEIGHT_FORMATS, "experts[0]", "experts[1]", "experts[2]"]
    assert one["matrices"][-1]["shape"] == [3, 5, 256]
    assert one["matrices"] == three["matrices"]


def test_checking_nothing_fails_and_says_what_was_left_out(tmp_path, capsys):
    tensors = {f"blk.{layer}.up": ("q4_0", (2, 32)) for layer in (0, 1, 2, 7)}
    tensors |= {"vector": ("q8_0", (32,)), "void": ("q8_0", (0, 32)), "\x1b[2J": np.ones((2, 2), np.float16)}
    assert main(["check", str(write_model(tmp_path / "m.gguf", **tensors)), "--config", "tiny"]) == 1
    text = capsys.readouterr().out
    assert re.search(r"blk\.\{0-2, 7\}\.up +Q4_0 +4 +the core \(tiny\) lacks q4_0", text)
    assert re.search(r"vector .* not a matrix *\nvoid .* empty *\n\\x1b\[2J .* no F16 weights", text)
    assert "FAILED: nothing was checked" in text


def test_a_wrong_core_fails_with_its_jobs_explained_and_saved(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path / "failures"))
    tensors = {"short": ("q8_0", (4, 256)), "experts": ("q8_0", (5, 4, 288))}
    options = "--config", "tiny", "--rtl", plant(tmp_path), "--workers", 1, "--max-failures", 2
    report = check(capsys, write_model(tmp_path / "m.gguf", **tensors), *options)
    assert (report["passed"], report["checked"], report["failed"], report["not_run"]) == (False, 3, 2, 3)
    assert [m["differing"] for m in report["matrices"]] == [0, 4, 4]
    failure = report["matrices"][1]["failure"]
    assert "4 of 4 outputs differ in 1×4×288" in failure
    found = load(re.search(r"--replay (\S+) --rtl", failure)[1])
    assert (found.job.shape, found.rtl_hash) == ((1, 4, 288), report["rtl_hash"])
    assert found.reason.startswith("experts[0]")
    assert len(list((tmp_path / "failures").iterdir())) == 2


def test_a_missing_model_is_named(tmp_path, capsys):
    assert main(["check", str(tmp_path / "missing.gguf")]) == 1
    assert "missing.gguf" in capsys.readouterr().err
