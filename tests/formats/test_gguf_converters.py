"""The converters in scripts/ write models that the stock programs run."""

import subprocess

from q8mm.formats import load_gguf
from q8mm.tools import conda


def test_smollm2_has_211_q8_0_matrices(smollm2):
    matrices = load_gguf(smollm2("q8_0")).values()
    assert [w.format for w in matrices] == ["q8_0"] * 211
    assert sum(w.shape[0] * w.shape[1] for w in matrices) == 134_479_872


def test_llama_cpp_gets_sense_out_of_smollm2(smollm2):
    command = [conda.environment("llama") / "bin/llama-completion", "-m", smollm2("q8_0"), "-no-cnv"]
    options = ["-p", "The capital of France is", "-n", "3", "-c", "64", "-t", "1", "--temp", "0"]
    done = subprocess.run([*command, *options], stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert b"Paris" in done.stdout
