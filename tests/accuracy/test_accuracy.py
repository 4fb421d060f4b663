"""`q8mm accuracy`: its verdicts, its three outputs, and the texts that it reads."""

import json
import math
import random
import shutil
import subprocess
import sys
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

import q8mm
from q8mm.accuracy.estimate import Estimate
from q8mm.accuracy.text import SAMPLE, read_text
from q8mm.accuracy.verdict import judge
from support import arithmetic, models
from support.bridge import EXAMPLE_UNIT

LAYERS = 4
KINDS = {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down", "output"}


def write_toy(path, width):
    """A llama with random weights, whose tokens are bytes. Its keys are Q4_0, which `tiny` lacks."""
    rng, writer = np.random.default_rng(0), gguf.GGUFWriter(path, "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(4 * width)
    writer.add_block_count(LAYERS)
    writer.add_head_count(width // 32)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*bytes_to_unicode().values(), "th"])
    writer.add_token_merges(["t h"])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    square = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width))
    layer = square | {
        "ffn_gate": (4 * width, width),
        "ffn_up": (4 * width, width),
        "ffn_down": (width, 4 * width),
    }
    layer |= dict.fromkeys(("attn_norm", "ffn_norm"), (width,))
    shapes = {f"blk.{index}.{name}": shape for index in range(LAYERS) for name, shape in layer.items()}
    for name, shape in (shapes | {"token_embd": (257, width), "output_norm": (width,)}).items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.full(shape, 2, np.float32))
        else:
            w = q8mm.quantize(rng.normal(0, shape[1] ** -0.5, shape), "q4_0" if "attn_k" in name else "q8_0")
            writer.add_tensor(f"{name}.weight", w.data, raw_dtype=gguf.GGMLQuantizationType[w.format.upper()])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return write_toy(tmp_path_factory.mktemp("toy") / "toy $1$.gguf", 64)


def accuracy(*words, status=0):
    command = [sys.executable, "-m", "q8mm", "accuracy", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def study(model, function, *words):
    output = accuracy(model, "--backend", f"{arithmetic.__file__}:{function}", "--json", *words).stdout
    return json.loads(output, parse_constant=pytest.fail)


def prose(seed, folder):
    """A piece of Python's manual, which is no text of ours."""
    manual = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    start = random.Random(seed).randrange(len(manual) - 4000)
    (folder / "text").write_text(manual[start : start + 4000], encoding="utf-8")
    return folder / "text"


@pytest.mark.parametrize(
    "name", ["toy", *(pytest.param(name, marks=pytest.mark.nightly) for name in ("smollm2", "gpt2"))]
)
def test_it_tells_a_truncating_adder_from_one_that_does_harm(name, tmp_path):
    # A narrower toy has too few activations for the noise to reach its floor.
    model = write_toy(tmp_path / "toy.gguf", 384) if name == "toy" else getattr(models, name)("q8_0")
    words = "--text", prose(name, tmp_path), "--tokens", 256
    good, bad = (study(model, function, *words) for function in ("truncating", "narrow"))
    assert (good["verdict"]["word"], bad["verdict"]["word"]) == ("harmless", "harmful")
    assert good["control_scores"] == bad["control_scores"]
    assert good["subject_scores"]["kl_divergence"]["value"] > 0
    for slight, grave in zip(good["layers"], bad["layers"], strict=True):
        if slight["formats"] == ["q8_0"]:
            assert (
                slight["ggml_error"]["value"]
                < slight["error"]["value"]
                < 1e-5
                < 1e-3
                < grave["error"]["value"]
            )


def test_a_core_with_ggmls_bits_changes_nothing(toy, tmp_path):
    words = toy, "--config", "tiny", "--tokens", 256, "--plot", tmp_path / "plot.svg"
    result = json.loads(accuracy(*words, "--json").stdout)
    scores = result["subject_scores"]
    assert scores["perplexity"]["value"] == pytest.approx(result["ggml_perplexity"]["value"], rel=1e-5)
    assert abs(scores["kl_divergence"]["value"]) < 2e-5
    assert scores["same_top_token"] == {"value": 1, "error": 0}
    assert {each["kind"] for each in result["layers"]} == KINDS - {"attn_k"}
    assert all(each["error"] == each["ggml_error"] for each in result["layers"])
    assert (result["tokens"], result["scored_tokens"]) == (256, 126)
    assert 0.5 < result["share_of_macs"] < 0.95  # Not the keys, and not attention.
    assert "toy $1$.gguf: harmless" in (tmp_path / "plot.svg").read_text()


def test_a_bare_unit_with_an_exact_accumulator_scores_as_the_control_does(toy, tmp_path):
    unit = shutil.copytree(EXAMPLE_UNIT, tmp_path / "unit")
    lines = (unit / "q8mm_unit.sv").read_text().splitlines(keepends=True)
    (unit / "q8mm_unit.sv").write_text("".join(line for line in lines if "// as ggml does" not in line))
    result = json.loads(accuracy(toy, "--rtl", unit / "unit.f", "--tokens", 256, "--json").stdout)
    assert result["subject_scores"] == result["control_scores"]
    assert all(each["worst"] == 0 < each["ggml_error"]["value"] for each in result["layers"])


def test_outputs_that_are_not_finite_do_harm(toy, tmp_path):
    words = "--tokens", 256, "--plot", tmp_path / "plot.png"
    assert study(toy, "not_a_number", *words)["verdict"] == {
        "word": "harmful",
        "ratio": None,
        "low": None,
        "high": None,
    }
    table = accuracy(toy, "--backend", f"{arithmetic.__file__}:not_a_number", *words).stdout
    assert all(word in table for word in ("HARMFUL", "control: the exact sum", *KINDS))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--tokens 200", "too few"),
        ("--text {short}", "too short"),
        ("--text {short} --context 16", "too short"),
        ("--text {toy}", "not text"),
        ("--plot {taken}", "exists"),
        ("--config tiny", "no effect"),
    ],
)
def test_bad_input_is_refused_by_name(toy, tmp_path, words, complaint):
    (tmp_path / "short").write_text("Too short by far. " * 4)
    (tmp_path / "taken.png").write_text("the user's")
    files = {"short": tmp_path / "short", "taken": tmp_path / "taken.png", "toy": toy}
    words = [word.format(**files) for word in words.split()]
    assert complaint in accuracy(toy, "--backend", "exact", *words, status=1).stderr


TEXTS = {
    "cp1252": "Le garçon a commandé un café, puis il s\u2019est assis près de la fenêtre.\nVoilà.\n",
    "latin-1": "A naïve visitor paid £5 at the café.\nIt was 30° outside.\n",
    "cp1251": "Поезд отправляется через двадцать минут, а следующий будет только утром.\nМы опоздали.\n",  # noqa: RUF001
    "shift_jis": "電車は二十分後に出発します。\n次の電車は明日の朝までありません。\n",
    "gbk": "火车二十分钟以后就要开了。\n下一班要等到明天早上。\n",
}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("native", TEXTS)
def test_text_in_any_usual_form_reads_the_same(native, newline, tmp_path):
    for text in (TEXTS[native], TEXTS[native] * 20, TEXTS[native] + SAMPLE.read_text()):
        for encoding in (native, "utf-8", "utf-8-sig", "utf-16", "utf-32"):
            (tmp_path / "text").write_bytes(text.replace("\n", newline).encode(encoding))
            assert read_text(tmp_path / "text") == text, encoding


@pytest.mark.parametrize(
    ("divergence", "control", "word"),
    [
        ((0.008, 0.001), (0.010, 0.001), "harmless"),
        ((0.020, 0.002), (0.010, 0.001), "unclear"),
        ((0.010, 0.008), (0.010, 0.001), "unclear"),
        ((0.040, 0.004), (0.010, 0.001), "harmful"),
        ((8e-6, 1e-6), (-1e-6, 1e-6), "harmless"),
        ((0.001, 1e-4), (0, 0), "harmful"),
        ((math.nan, 0), (0.010, 0.001), "harmful"),
    ],
)
def test_the_verdict_heeds_the_control_and_the_uncertainty(divergence, control, word):
    assert judge(Estimate(*divergence), Estimate(*control)).word == word
