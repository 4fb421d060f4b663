"""`q8mm profile`: the matmuls that it finds, their cycles, and its three reports."""

import json
import subprocess
import sys
from collections import Counter
from html.parser import HTMLParser

import gguf
import numpy as np
import pytest

import q8mm
from q8mm.commands.main import main
from q8mm.debug.samples import random_job
from q8mm.device import job
from q8mm.profile.projection import profile
from q8mm.profile.simulate import parts_of, simulate_all
from q8mm.profile.workload import Matmul, read_workload
from q8mm.tools import conda
from support.llama_shapes import write_llama
from support.operands import random_operands


def as_json(capsys, *arguments):
    assert main(["profile", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def rows_by_tensor(path, *arguments, **options):
    """For each tensor, how many matmuls have each M."""
    found = {}
    for matmul in read_workload(q8mm.load_gguf(path)).matmuls(*arguments, **options):
        found.setdefault(matmul.tensor, Counter())[matmul.shape[0]] += matmul.count
    return found


def test_smollm2_has_its_known_matmuls(smollm2):
    matmuls = read_workload(q8mm.load_gguf(smollm2("q8_0"))).matmuls(1)
    assert (len(matmuls), sum(each.macs for each in matmuls)) == (211, 134_479_872)


def test_the_head_and_the_last_feed_forward_meet_only_wanted_tokens(tmp_path):
    model = write_llama(tmp_path / "m.gguf")
    rows = rows_by_tensor(model, 1100)
    assert rows["blk.0.ffn_up.weight"] == rows["blk.1.attn_output.weight"] == {512: 2, 76: 1}
    assert rows["blk.1.ffn_up.weight"] == rows["token_embd.weight"] == {1: 1}
    assert rows_by_tensor(model, 1100, all_logits=True)["token_embd.weight"] == {512: 2, 76: 1}


def test_an_untied_embedding_and_other_tables_are_no_matmuls(tmp_path):
    tables = {"position_embd.weight": (8, 64), "blk.0.ssm_conv1d.weight": (8, 32), "void.weight": (0, 32)}
    rows = rows_by_tensor(write_llama(tmp_path / "m.gguf", more={"output.weight": (160, 64), **tables}), 1)
    assert "output.weight" in rows
    assert len(rows) == 2 * 7 + 1


def test_every_token_meets_each_weight_once_and_as_many_experts_as_it_uses(tmp_path):
    model = write_llama(tmp_path / "m.gguf", experts=8)
    assert rows_by_tensor(model, 1)["blk.0.ffn_up_exps.weight"] == {1: 2}
    assert rows_by_tensor(model, 9)["blk.0.ffn_up_exps.weight"] == {3: 2, 2: 6}
    for tokens, micro_batch in np.random.default_rng(1).integers(1, (9000, 3000), (20, 2)).tolist():
        rows = rows_by_tensor(model, tokens, micro_batch)
        for tensor, picks in (("blk.0.attn_q.weight", 1), ("blk.0.ffn_up_exps.weight", 2)):
            assert sum(m * count for m, count in rows[tensor].items()) == picks * tokens
            assert max(rows[tensor]) <= micro_batch


def test_an_encoder_has_no_head_and_no_decoding(tmp_path):
    file = gguf.GGUFWriter(tmp_path / "m.gguf", "bert")
    file.add_causal_attention(False)
    for name in ("token_embd.weight", "blk.0.ffn_up.weight"):
        file.add_tensor(name, np.zeros((8, 32), np.float16))
    for write in (
        file.write_header_to_file,
        file.write_kv_data_to_file,
        file.write_tensors_to_file,
        file.close,
    ):
        write()
    assert rows_by_tensor(tmp_path / "m.gguf", 7) == {"blk.0.ffn_up.weight": {7: 1}}
    phases = profile(q8mm.load_gguf(tmp_path / "m.gguf"), ["tiny"]).cores[0].phases
    assert list(phases) == ["prefill"]
    assert (phases["prefill"].tokens_per_second, phases["prefill"].declined_share) == (None, 1)
    assert main(["profile", str(tmp_path / "m.gguf"), "--config=tiny", f"--html={tmp_path}/p.html"]) == 0


def test_one_simulation_of_each_distinct_job_gives_the_cycles_of_the_whole(monkeypatch):
    monkeypatch.setattr(job, "_PART_MACS", 1 << 16)
    shape = 5, 1100, 96
    parts = parts_of(Matmul("w", "w", "q8_0", shape, count=1))
    with q8mm.Device("tiny", 2) as device:
        simulated = simulate_all(device, parts)
        whole = device.run(*random_operands(np.random.default_rng(0), "q8_0", *shape, any_scale=True))
    assert len(simulated) < parts.total() == whole.jobs
    assert sum(simulated[part].cycles * count for part, count in parts.items()) == whole.cycles


def test_sparse_compresses_what_gains_and_comes_close_to_the_real_weights(tmp_path, capsys):
    zeros = {"ffn_up": 0.8, "ffn_down": 0.5, "attn_q": 0.03}
    path = write_llama(tmp_path / "m.gguf", width=512, hidden=768, zeros=zeros, types={"attn_k": "Q4_0"})
    arguments = path, "--config=default", "--config=tiny", "--prompt-tokens=1"
    dense, sparse = as_json(capsys, *arguments), as_json(capsys, *arguments, "--sparse")
    assert sparse["cores"][1] == dense["cores"][1]
    assert sparse["assumptions"][-1].startswith("4 of 15 tensors gain")
    before, after = (found["cores"][0]["phases"]["decode"] for found in (dense, sparse))
    assert {kind for kind, load in after["kinds"].items() if load != before["kinds"][kind]} == {
        "ffn_up",
        "ffn_down",
    }
    assert (before["sparse_share"], after["sparse_share"]) == (0, 4 * 512 * 768 / after["total"]["macs"])
    with q8mm.Device("default") as device:
        for kind in ("ffn_up", "ffn_down"):
            weights = [q8mm.load_gguf(path)[f"blk.{layer}.{kind}.weight"] for layer in range(2)]
            real = sum(device.run(q8mm.compress(w), np.ones(w.shape[1])).cycles for w in weights)
            assert after["kinds"][kind]["cycles"] == pytest.approx(real, rel=0.01)
            assert real < 0.75 * before["kinds"][kind]["cycles"]
    assert main(["profile", *map(str, arguments), "--sparse"]) == 0
    assert "sparse MACs" in capsys.readouterr().out


def test_cores_side_by_side_with_their_limits(tmp_path, capsys):
    model = write_llama(tmp_path / "m.gguf", width=128, hidden=256)
    configs = ["tiny", "tiny,bandwidth=0.1", "tiny,read_latency=30000"]
    options = [f"--config={config}" for config in configs]
    found = as_json(capsys, model, *options, "--prompt-tokens", 32, "--clock-mhz", 100)
    assert [core["config"] for core in found["cores"]] == configs
    limits = [core["phases"]["prefill"]["kinds"]["attn_q"]["limit"] for core in found["cores"]]
    assert limits == ["array", "bus", "latency"]
    prefill, decode = found["cores"][0]["phases"].values()
    assert decode["total"]["limit"] == "bus"
    assert prefill["tokens_per_second"] == pytest.approx(32 * 100e6 / prefill["total"]["cycles"])
    assert prefill["total"]["cycles"] == sum(kind["cycles"] for kind in prefill["kinds"].values())
    with q8mm.Device("tiny") as device:
        one = random_job((32, 128, 128), "q8_0")
        result = device.run(one.w, one.x)
    assert prefill["kinds"]["attn_q"]["cycles"] == 2 * result.cycles
    assert prefill["kinds"]["attn_q"]["utilization"] == pytest.approx(result.utilization)


def test_a_split_model_of_mixed_types_tells_what_each_core_cannot_take(tmp_path, capsys):
    types = {"attn_q": "Q4_0", "attn_k": "Q5_0", "attn_v": "Q4_1", "attn_output": "Q5_1", "ffn_down": "Q6_K"}
    write_llama(tmp_path / "m.gguf", hidden=256, types=types, split_max_tensors=12)
    arguments = tmp_path / "m-00002-of-00002.gguf", "--config=default", "--config=tiny", "--prompt-tokens=2"
    default, tiny = (core["phases"]["decode"] for core in as_json(capsys, *arguments)["cores"])
    macs = 2 * (3 * 64 * 64 + 3 * 256 * 64) + 160 * 64
    assert [(each["format"], each["macs"]) for each in default["declined"]] == [("q6_k", 2 * 256 * 64)]
    assert default["declined_share"] == 2 * 256 * 64 / macs
    assert default["total"]["macs"] == macs - 2 * 256 * 64
    assert {each["format"].upper() for each in tiny["declined"]} == set(types.values())
    assert main(["profile", *map(str, arguments)]) == 0
    assert "the core (tiny) lacks q5_1" in capsys.readouterr().out


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = Counter(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(tmp_path, capsys):
    name, kind = "</title><script>alert(1)</script> $x^$ [red]\x1b[2J", "<img src=x> & $\\bad$"
    model = write_llama(tmp_path / "m.gguf", name=name, more={f"{kind}.weight": (8, 32)})
    assert (
        main(["profile", str(model), "--config=tiny", "--prompt-tokens=4", f"--html={tmp_path}/p.html"]) == 0
    )
    terminal = capsys.readouterr().out
    assert "[red]\\x1b[2J" in terminal
    page = Page((tmp_path / "p.html").read_text(encoding="utf-8"))
    assert (page.tags["svg"], page.tags["table"], page.tags["script"], page.tags["img"]) == (1, 3, 0, 0)
    assert all(link.startswith("#") for link in page.links)
    assert name in page.text
    for text in (kind, "Matmuls only", "quantising of activations", "simulated once"):
        assert text in page.text
        assert text in terminal


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--prompt-tokens=0", "at least one token"),
        ("--micro-batch=-1", "at least one token"),
        ("--clock-mhz=nan", "above 0"),
        ("--config=huge", "unknown configuration"),
        ("--html={model}", "exists and is not a page"),
    ],
)
def test_bad_options_are_refused(tmp_path, capsys, option, message):
    model = write_llama(tmp_path / "m.gguf")
    assert main(["profile", str(model), "--config=tiny", option.format(model=model)]) == 1
    assert message in capsys.readouterr().err


def assert_agrees_with_a_real_run(tmp_path, capsys, model, config, prompt, micro_batch):
    llama = [conda.environment("llama") / "bin/llama-bench", "-m", model, "-p", prompt, "-ub", micro_batch]
    llama += ["-n", 1, "-r", 1, "-t", 1, "--no-warmup"]
    run = ["run", "--backend=rtl", f"--config={config}", f"--report={tmp_path}/run.json", "--", *llama]
    done = subprocess.run([sys.executable, "-m", "q8mm", *map(str, run)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    real = json.loads((tmp_path / "run.json").read_text())
    options = f"--config={config}", f"--prompt-tokens={prompt}", f"--micro-batch={micro_batch}"
    totals = [phase["total"] for phase in as_json(capsys, model, *options)["cores"][0]["phases"].values()]
    assert real["rtl_macs"] == sum(total["macs"] for total in totals)
    assert real["cycles"] == sum(total["cycles"] for total in totals)


def test_cycles_equal_those_of_llama_cpp_on_smollm2(smollm2, tmp_path, capsys):
    assert_agrees_with_a_real_run(tmp_path, capsys, smollm2("q8_0"), "default", 5, 512)


def test_cycles_equal_those_of_llama_cpp_over_several_batches_and_all_formats(tmp_path, capsys):
    types = {"attn_q": "Q4_0", "attn_k": "Q5_0", "attn_v": "Q4_1", "attn_output": "Q5_1", "ffn_down": "Q6_K"}
    model = write_llama(tmp_path / "m.gguf", hidden=256, types=types)
    assert_agrees_with_a_real_run(tmp_path, capsys, model, "default", 2700, 500)
