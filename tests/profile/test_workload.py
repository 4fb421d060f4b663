"""The ops that llama.cpp's graphs hold, for each kind of model."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import q8mm
from q8mm.bridge.op import Op
from q8mm.profile.workload import Use, read_workload
from q8mm.tools import conda
from support.headers import HIDDEN, VOCABULARY, WIDTH, write_header, write_llama3
from support.llama_shapes import write_llama


def workload(path, *arguments, **options):
    return read_workload(q8mm.load_gguf(path), Use(*arguments, **options))


def rows(nodes):
    """For each tensor, how many jobs have each M."""
    found = {}
    for node, count in nodes.items():
        for m in node.op.rows_of_jobs if node.weights else ():
            found.setdefault(node.weights.removesuffix(".weight"), Counter())[m] += count
    return found


def macs(nodes, wanted):
    return sum(node.op.macs * count for node, count in nodes.items() if wanted(node))


def attention(nodes):
    return macs(nodes, lambda node: node.op.is_attention)


def test_smollm2_has_its_known_matmuls_and_attention(smollm2):
    found = workload(smollm2("q8_0"), context=4096)
    decode = found.phases["decode"]
    assert (len(rows(decode)), macs(decode, lambda node: node.weights)) == (211, 134_479_872)
    assert attention(decode) == 30 * 4096 * 2 * 576
    assert attention(found.phases["prefill"]) == 30 * 512 * sum(range(512, 4097, 512)) * 2 * 576
    assert found.footprint.cache == 30 * 4096 * 2 * 192 * 2
    assert found.footprint.weights == pytest.approx(smollm2("q8_0").stat().st_size, rel=0.02)


def test_the_head_and_the_last_feed_forward_meet_only_wanted_tokens(tmp_path):
    model = write_llama(tmp_path / "m.gguf")
    found = rows(workload(model, 1100).phases["prefill"])
    assert found["blk.0.ffn_up"] == found["blk.1.attn_output"] == {512: 2, 76: 1}
    assert found["blk.1.ffn_up"] == found["token_embd"] == {1: 1}
    assert rows(workload(model, 1100, all_logits=True).phases["prefill"])["token_embd"] == {512: 2, 76: 1}
    single = rows(workload(model, 3, micro_batch=1).phases["prefill"])
    assert (single["blk.0.ffn_up"], single["token_embd"]) == ({1: 3}, {1: 1})


def test_a_long_prompt_is_sampled_and_a_batch_has_a_cache_for_each(tmp_path):
    found = workload(write_llama(tmp_path / "m.gguf"), 20_000, context=50_000, batch=3)
    exact = sum(tokens * (end + -end % 256) for tokens, _, end in found.use.passes()) * 2 * 2 * 64
    assert attention(found.phases["prefill"]) == pytest.approx(exact, rel=0.005)
    assert rows(found.phases["decode"])["token_embd"] == {3: 1}
    assert attention(found.phases["decode"]) == 3 * 50_176 * 2 * 2 * 64


def test_every_token_meets_as_many_experts_as_it_uses(tmp_path):
    found = workload(write_llama(tmp_path / "m.gguf", experts=8), 9)
    assert rows(found.phases["decode"])["blk.0.ffn_up_exps"] == {1: 2}
    assert sum(m * n for m, n in rows(found.phases["prefill"])["blk.0.ffn_up_exps"].items()) == 18
    for tokens, experts, used in np.random.default_rng(1).integers((1, 8, 1), (99, 200, 9), (20, 3)).tolist():
        op = Op(
            "MUL_MAT_ID", "q8_0", "f32", (1, experts, 8, 32), (1, tokens, 1, 32), (1, tokens, used, 8), True
        )
        assert sum(op.rows_of_jobs) == tokens * used
        assert max(op.rows_of_jobs) <= tokens
        without_favour = experts * (1 - (1 - used / experts) ** tokens)
        assert 0.8 * without_favour < len(op.rows_of_jobs) < without_favour + 2


@pytest.mark.parametrize(("architecture", "last"), [("t5encoder", "enc.blk.1"), ("gemma-embedding", "blk.1")])
def test_an_encoder_has_no_head_and_no_decoding(tmp_path, architecture, last):
    phases = workload(write_header(tmp_path / "m.gguf", architecture), 600).phases
    assert list(phases) == ["prefill"]
    assert rows(phases["prefill"])[f"{last}.ffn_down"] == {600: 1}
    assert "token_embd" not in rows(phases["prefill"])


def test_t5_encodes_the_prompt_and_projects_it_again_for_each_token(tmp_path):
    prefill, decode = workload(write_header(tmp_path / "m.gguf", "t5"), 7).phases.values()
    assert macs(prefill, lambda node: node.weights) == 7 * 2 * (4 * WIDTH + 2 * HIDDEN) * WIDTH
    assert all(name.startswith("enc.") for name in rows(prefill))
    assert (rows(decode)["dec.blk.1.cross_attn_k"], rows(decode)["dec.blk.1.cross_attn_q"]) == (
        {7: 1},
        {1: 1},
    )


@pytest.mark.parametrize("architecture", ["qwen35", "nemotron_h", "gemma3n"])
def test_the_macs_are_those_that_llama_cpp_really_runs(tmp_path, architecture):
    from support.bridge import bridged

    model = write_header(tmp_path / "m.gguf", architecture)
    bench = [conda.environment("llama") / "bin/llama-bench", "-m", model, "-p", "9", "-n", "1", "-r", "1"]
    report = bridged("--backend cpu", [*bench, "-t", "1", "-fa", "1", "--no-warmup"]).report
    phases = workload(model, 9).phases.values()
    assert sum(macs(nodes, bool) for nodes in phases) == report["cpu_macs"] > 9 * VOCABULARY * WIDTH


@pytest.mark.parametrize(
    ("architecture", "settings", "shapes", "reason"),
    [
        ("clip", {}, {}, "unsupported model architecture: 'clip'"),
        ("llama", {}, {"v.blk.0.attn_q": (64, 64)}, "wrong number of tensors"),
        ("llama", {"expert_used_count": [2, 2]}, {}, "expert_used_count has wrong type"),
        ("llama", {"block_count": 3}, {}, "missing tensor 'blk.2.attn_norm.weight'"),
        ("llama", {"expert_used_count": 2}, {}, "GGML_ASSERT.*n_expert_used"),  # It aborts.
    ],
)
def test_what_llama_cpp_cannot_load_is_refused_with_its_reason(
    tmp_path, architecture, settings, shapes, reason
):
    with pytest.raises(q8mm.ModelFileError, match=f"(?s)llama.cpp cannot run .*{reason}"):
        workload(write_header(tmp_path / "m.gguf", architecture, settings, shapes))


@pytest.mark.parametrize("format", ["q4_0", "Q4_K_M"])
def test_as_if_requantised_is_what_llama_quantize_makes(smollm2, format):
    real, imagined = workload(smollm2(format), 8), workload(smollm2("f16"), 8, requantize=format)
    assert (imagined.phases, imagined.footprint.weights) == (real.phases, real.footprint.weights)


def test_an_8b_model_takes_little_memory_at_any_context(tmp_path):
    program = """if True:
        import resource, sys, q8mm
        from q8mm.profile.workload import Use, read_workload
        found = read_workload(q8mm.load_gguf(sys.argv[1]), Use(context=131072, requantize="q4_k_m"))
        print(found.footprint.cache, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    printed = subprocess.check_output([sys.executable, "-c", program, write_llama3(tmp_path / "m.gguf")])
    cache, peak_kib = map(int, printed.split())
    assert cache == 16 << 30
    assert peak_kib < 1 << 20
