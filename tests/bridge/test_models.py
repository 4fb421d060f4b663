"""Real models under stock llama.cpp and whisper.cpp, and ggml's own test of a backend."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from q8mm.bridge.headers import PINS
from q8mm.bridge.timing import time_llama
from q8mm.formats import load_gguf
from q8mm.simulator.config import WEIGHT_FORMATS
from q8mm.tools import cache, conda
from support.bridge import RUN, bridged, program, stock
from support.models import gpt2, granite
from support.speech import speak

PROMPT = "The capital of France is"
PROMPT_TOKENS = 5
MATMULS = 211  # Seven in each of 30 layers, and the output head.
MACS_PER_TOKEN = 134_479_872
VOCABULARY = 49_152
# After the last layer's attention, llama.cpp keeps only the tokens whose logits are wanted.
LAST_TOKEN_ONLY_MACS = (3 * 1536 + VOCABULARY) * 576


def same_logits_on_the_rtl(model, generated, prompt=PROMPT):
    """The report, once it is clear that each quantised matrix of the file met the RTL in every step."""
    command = [program("logits.c", "llama", "-lllama"), model, prompt, str(generated)]
    outcome = bridged("--backend rtl", command)
    steps, file = 1 + generated, load_gguf(model)
    assert len(outcome.stdout) == steps * len(file["token_embd.weight"]) * 4
    assert outcome.stdout == stock(command)
    assert outcome.report["rtl_ops"] == steps * len(file)
    assert {shape["format"] for shape in outcome.report["shapes"]} == {w.format for w in file.values()}
    return outcome


def test_smollm2_gives_the_same_logits_with_every_matmul_on_the_rtl(smollm2):
    report = same_logits_on_the_rtl(smollm2("q8_0"), generated=2).report
    assert (report["rtl_ops"], report["cpu_ops"]) == (3 * MATMULS, report["declined"]["attention"]["ops"])
    skipped = (PROMPT_TOKENS - 1) * LAST_TOKEN_ONLY_MACS
    assert report["rtl_macs"] == (PROMPT_TOKENS + 2) * MACS_PER_TOKEN - skipped


@pytest.mark.nightly
@pytest.mark.parametrize("format", ["q4_0", "q5_0", "q4_1", "q5_1", "q4_k_m"])
def test_smollm2_in_other_formats(smollm2, format):
    report = same_logits_on_the_rtl(smollm2(format), generated=1).report
    assert (report["rtl_ops"], list(report["declined"])) == (2 * MATMULS, ["attention"])


def formats_of(report):
    return {shape["format"] for shape in report["shapes"]}


@pytest.mark.parametrize(
    ("format", "types"),
    [
        ("q4_k_m", {"q4_K", "q6_K"}),
        pytest.param("q3_k_m", {"q3_K", "q6_K"}, marks=pytest.mark.nightly),
        pytest.param("q5_k_m", {"q5_K", "q6_K"}, marks=pytest.mark.nightly),
        pytest.param("iq4_nl", {"iq4_nl", "q6_K"}, marks=pytest.mark.nightly),
    ],
)
def test_gpt2_gives_the_same_logits(format, types):
    report = same_logits_on_the_rtl(gpt2(format), generated=1).report
    assert (report["rtl_ops"], list(report["declined"])) == (2 * (12 * 4 + 1), ["attention"])
    assert types <= formats_of(report)


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("format", "types"), [("q4_k_m", {"q4_K", "q6_K"}), ("mxfp4_moe", {"mxfp4", "q8_0"})]
)
def test_a_mixture_gives_the_same_logits(format, types):
    """Each of 24 layers has four matmuls in attention, a router in floats, and three for 8 experts of 32."""
    outcome = same_logits_on_the_rtl(granite(format), generated=1, prompt="Once upon a")
    report = outcome.report
    assert report["rtl_ops"] == 2 * (24 * 7 + 1)
    assert outcome.declined == {"the core lacks f32": 2 * 24, "attention": 2 * 24}
    assert formats_of(report) == types
    experts = [shape for shape in report["shapes"] if shape["op"] == "MUL_MAT_ID"]
    rows = 3 * 23 + 1 + 24  # The last layer sees only the prompt's last token.
    assert sum(shape["macs"] for shape in experts) == rows * 3 * 8 * 512 * 1024
    assert 2 * 24 * 3 * 8 < sum(shape["jobs"] for shape in experts) < rows * 3 * 8


def test_the_readmes_example_runs_on_the_rtl(smollm2, tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    (line,) = re.findall(r"^q8mm run .*", readme, re.MULTILINE)
    (tmp_path / "model.gguf").symlink_to(smollm2("q8_0"))
    words = [*RUN, *shlex.split(line, comments=True)[2:]]
    done = subprocess.run(words, cwd=tmp_path, input="", capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    assert re.search(r"the RTL ran [\d,]+ ops", done.stderr)
    assert "Paris" in done.stdout


def test_llama_completion_under_auto_with_a_quantised_cache(smollm2):
    """Each layer's keys are a permuted, broadcast view that changes, beside 2 × 29 large matmuls."""
    command = [conda.environment("llama") / "bin/llama-completion", "-m", smollm2("q8_0"), "-p", PROMPT]
    command += ["-n", "2", "-no-cnv", "--temp", "0", "-t", "1", "-c", "256", "--no-warmup"]
    command += ["-ctk", "q8_0", "-fa", "off"]
    outcome = bridged(f"--verify --min-macs {3 * PROMPT_TOKENS * 256 * 64}", command)
    assert outcome.stdout == stock(command)
    assert b"Paris" in outcome.stdout
    keys = next(shape for shape in outcome.report["shapes"] if shape["k"] == 64)
    assert (keys["m"], keys["n"], keys["jobs"]) == (3 * PROMPT_TOKENS, 256, 30 * 3)
    assert outcome.report["rtl_ops"] == outcome.report["verified_ops"] == 30 * 8 - 3
    assert outcome.declined["the core lacks f16"] == 2 * 30


def same_transcript(model, options, arguments, folder):
    wav = speak("Hello, how are you today?", folder / "speech.wav")
    command = [conda.environment("whisper") / "bin/whisper-cli", "-m", model, "-f", wav]
    command += ["-t", "1", "-bs", "1", "-bo", "1", "-nt", "-nf", *arguments]
    outcome = bridged(options, command)
    assert outcome.stdout == stock(command)
    assert b"how are you" in outcome.stdout.lower()
    assert outcome.report["ggml_versions"] == ["0.9.5"]
    return outcome


# Four layers, each with six matmuls in the encoder and two that prepare the decoder's cross-attention.
ENCODER_MATMULS = 4 * (6 + 2)
DECODER_MATMULS = 4 * 8 + 1


def test_whisper_with_a_short_window(whisper_tiny, tmp_path):
    outcome = same_transcript(whisper_tiny("q8_0"), "--min-macs 30000000", ["-ac", "256"], tmp_path)
    assert sum(shape["jobs"] for shape in outcome.report["shapes"] if shape["m"] == 256) == ENCODER_MATMULS


@pytest.mark.nightly
@pytest.mark.parametrize("format", ["q8_0", "q5_1"])
def test_whisper_with_every_quantised_matmul_on_the_rtl(whisper_tiny, tmp_path, format):
    outcome = same_transcript(whisper_tiny(format), "--backend rtl", [], tmp_path)
    shapes = outcome.report["shapes"]
    steps = sum(shape["jobs"] for shape in shapes if shape["n"] > 50_000)  # The output head.
    assert steps > 5
    assert outcome.report["rtl_ops"] == ENCODER_MATMULS + steps * DECODER_MATMULS
    assert {shape["format"] for shape in shapes} == {format}
    assert set(outcome.declined) == {"the core lacks f16", "attention"}


@pytest.mark.parametrize(
    ("op", "cases", "least"),
    [
        ("MUL_MAT", ",", 100),
        # The others have hundreds of rows, or up to 5 GB of weights.
        ("MUL_MAT_ID", ",type_b=f32,n_mats=4,n_used=[12],b=.,m=512,n=[14],", 11),
        pytest.param("MUL_MAT_ID", r",type_b=f32,n_mats=\d,", 200, marks=pytest.mark.nightly),
    ],
)
def test_ggmls_own_backend_test(op, cases, least):
    package, path = PINS["0.12.0"], "vendor/llama.cpp/tests/test-backend-ops.cpp"
    source = cache.cached("test-programs", package.key, lambda folder: package.extract([path], folder))
    chosen = f"type_a=({'|'.join(WEIGHT_FORMATS)}){cases}"
    command = [program(source / path), "test", "-b", "Q8MM", "-o", op, "-p", chosen]
    outcome = bridged("--backend rtl --verify", command)
    passed, total = map(int, re.search(rb"(\d+)/(\d+) tests passed", outcome.stdout).groups())
    assert passed == total == outcome.report["rtl_ops"] >= least
    assert formats_of(outcome.report) == set(WEIGHT_FORMATS)


@pytest.mark.nightly
def test_timing_accounts_for_the_run(smollm2):
    timing = time_llama(smollm2("q8_0"), 2, 1)
    assert timing.report.rtl_ops == 2 * MATMULS
    assert 0 < timing.device_seconds < timing.bridged_seconds
    assert timing.stock_seconds > 0
