"""The converters in scripts/ write models that the stock programs run."""

import subprocess
import sys

import pytest

from q8mm.formats import load_gguf
from q8mm.tools import conda
from support import models


def test_smollm2_has_211_q8_0_matrices(smollm2):
    matrices = load_gguf(smollm2("q8_0")).values()
    assert [w.format for w in matrices] == ["q8_0"] * 211
    assert sum(w.shape[0] * w.shape[1] for w in matrices) == 134_479_872


@pytest.mark.parametrize(
    ("model", "format"),
    [("smollm2", "q8_0"), ("gpt2", "q4_k_m"), pytest.param("granite", "q4_k_m", marks=pytest.mark.nightly)],
)
def test_llama_cpp_gets_sense_out_of_each_model(model, format):
    command = [conda.environment("llama") / "bin/llama-completion", "-m", getattr(models, model)(format)]
    options = [
        "-no-cnv",
        "-p",
        "Monday, Tuesday, Wednesday,",
        "-n",
        "4",
        "-c",
        "64",
        "-t",
        "1",
        "--temp",
        "0",
    ]
    done = subprocess.run([*command, *options], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert b"Thursday" in done.stdout


@pytest.mark.parametrize("name", ["smollm2", "whisper"])
def test_a_converter_replaces_its_own_file_and_no_other_model(name, tmp_path):
    ours = {"smollm2": models.smollm2(), "whisper": models.whisper_tiny()}[name]
    for start, status in ((models.gpt2("q4_k_m"), 1), (ours, 0)):
        with start.open("rb") as file:
            (tmp_path / "model").write_bytes(head := file.read(4 << 20))
        command = [sys.executable, models.SCRIPTS / f"convert_{name}.py", tmp_path / "model"]
        assert subprocess.run(command, capture_output=True).returncode == status
        assert (tmp_path / "model").read_bytes() == (head if status else ours.read_bytes())
