"""Real models under stock llama.cpp and whisper.cpp, and ggml's own test of a backend."""

import re
from collections import Counter

import pytest
from gguf import GGUFReader

from q8mm.bridge.headers import PINS
from q8mm.bridge.timing import time_llama
from q8mm.simulator.config import WEIGHT_FORMATS
from q8mm.tools import cache, conda
from support.bridge import bridged, program, stock
from support.speech import speak

PROMPT = "The capital of France is"
PROMPT_TOKENS = 5
MATMULS = 211  # Seven in each of 30 layers, and the output head.
MACS_PER_TOKEN = 134_479_872
VOCABULARY = 49_152
# After the last layer's attention, llama.cpp keeps only the tokens whose logits are wanted.
LAST_TOKEN_ONLY_MACS = (3 * 1536 + VOCABULARY) * 576


def same_logits_on_the_rtl(model, generated):
    command = [program("logits.c", "llama", "-lllama"), model, PROMPT, str(generated)]
    outcome = bridged("--backend rtl", command)
    assert len(outcome.stdout) == (1 + generated) * VOCABULARY * 4
    assert outcome.stdout == stock(command)
    return outcome


def test_smollm2_gives_the_same_logits_with_every_matmul_on_the_rtl(smollm2):
    report = same_logits_on_the_rtl(smollm2("q8_0"), generated=2).report
    assert (report["rtl_ops"], report["cpu_ops"]) == (3 * MATMULS, 0)
    skipped = (PROMPT_TOKENS - 1) * LAST_TOKEN_ONLY_MACS
    assert report["rtl_macs"] == (PROMPT_TOKENS + 2) * MACS_PER_TOKEN - skipped


@pytest.mark.nightly
@pytest.mark.parametrize("format", ["q4_0", "q5_0", "q4_1", "q5_1", "q4_k_m"])
def test_smollm2_in_other_formats(smollm2, format):
    model = smollm2(format)
    outcome = same_logits_on_the_rtl(model, generated=1)
    types = Counter(t.tensor_type.name.lower() for t in GGUFReader(model).tensors if len(t.shape) == 2)
    assert types.total() == MATMULS
    jobs = Counter()
    for shape in outcome.report["shapes"]:
        jobs[shape["format"]] += shape["jobs"]
    assert jobs == {name: 2 * count for name, count in types.items() if name in WEIGHT_FORMATS}
    if format == "q4_k_m":
        assert set(jobs) == {"q5_0", "q8_0"}
        assert outcome.declined == {f"the core lacks q{n}_K": 2 * types[f"q{n}_k"] for n in (4, 6)}
    else:
        assert format in jobs
        assert outcome.report["rtl_ops"] == 2 * MATMULS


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
    assert set(outcome.declined) == {"the core lacks f16"}


def test_ggmls_own_backend_test():
    package, path = PINS["0.12.0"].package, "vendor/llama.cpp/tests/test-backend-ops.cpp"
    source = cache.cached("test-programs", package.sha256, lambda folder: package.extract([path], folder))
    tester = program(source / "test-backend-ops.cpp")
    types = f"type_a=({'|'.join(WEIGHT_FORMATS)}),"
    outcome = bridged("--backend rtl --verify", [tester, "test", "-b", "Q8MM", "-o", "MUL_MAT", "-p", types])
    passed, total = map(int, re.search(rb"(\d+)/(\d+) tests passed", outcome.stdout).groups())
    assert passed == total == outcome.report["rtl_ops"] > 100
    assert {shape["format"] for shape in outcome.report["shapes"]} == set(WEIGHT_FORMATS)


@pytest.mark.nightly
def test_timing_accounts_for_the_run(smollm2):
    timing = time_llama(smollm2("q8_0"), 2, 1)
    assert timing.report.rtl_ops == 2 * MATMULS
    assert 0 < timing.device_seconds < timing.bridged_seconds
    assert timing.stock_seconds > 0
