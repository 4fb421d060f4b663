"""`q8mm profile`: the matmuls that it finds, their cycles, and its three reports."""

import json
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.bridge.op import Op
from q8mm.bridge.timing import llama_bench
from q8mm.commands.main import main
from q8mm.debug.samples import random_job
from q8mm.device import cut
from q8mm.profile.projection import profile
from q8mm.profile.simulate import counted, simulate_all, starts
from q8mm.simulator.config import get_config
from q8mm.tools import conda
from support.bridge import bridged
from support.headers import write_header
from support.llama_shapes import write_llama
from support.models import granite
from support.operands import random_operands


def as_json(capsys, *arguments):
    assert main(["profile", *map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_an_encoder_of_floats_gets_the_hosts_rate_and_a_page(tmp_path, capsys):
    model = write_header(tmp_path / "m.gguf", "t5encoder")
    found = as_json(capsys, model, "--config=tiny", "--as=f16", f"--html={tmp_path}/p.html")["cores"][0]
    (prefill,) = found["phases"].values()
    assert (found["first_token_seconds"], prefill["core_tokens_per_second"]) == (None, None)
    assert (prefill["declined_share"], prefill["tokens_per_second"]) == (1, 512 / prefill["seconds"])


@pytest.mark.parametrize("config", ["tiny", "tiny,cores=3,memory=lpddr4"])
def test_one_simulation_of_each_distinct_start_gives_the_cycles_of_the_whole(monkeypatch, config):
    monkeypatch.setattr(cut, "_STARTS", 4)
    m, n, k = 5, 1536, 96
    planned = starts(
        get_config(config), Op("MUL_MAT", "q8_0", "f32", (1, 1, n, k), (1, 1, m, k), (1, 1, m, n), True)
    )
    with q8mm.Device(replace(get_config(config), cores=1), 2) as one, q8mm.Device(config, 2) as device:
        simulated = simulate_all(one, {start for _, start in planned})
        whole = device.run(*random_operands(np.random.default_rng(0), "q8_0", m, n, k, any_scale=True))
    assert len(simulated) < planned.total() == whole.jobs
    assert counted(planned, simulated.__getitem__) == whole.counters


def test_refusing_work_earns_nothing_and_a_long_context_costs(smollm2):
    model = q8mm.load_gguf(smollm2("q4_0"))
    tiny, default = (core.phases for core in profile(model, ["tiny", "default"], prompt_tokens=64).cores)
    assert tiny["prefill"].core_tokens_per_second > default["prefill"].tokens_per_second
    assert tiny["prefill"].tokens_per_second < default["prefill"].tokens_per_second
    assert tiny["prefill"].limit == "other matmuls"
    (long,) = profile(model, ["default"], prompt_tokens=1, context=8192, host="a53,gb_s=2").cores
    decode = long.phases["decode"]
    assert decode.total == default["decode"].total
    assert (decode.limit, long.first_token_seconds) == ("attention", long.phases["prefill"].seconds)
    assert decode.declined_share == pytest.approx(1 / (1 + 134_479_872 / (30 * 8192 * 2 * 576)))
    assert decode.time["attention"] == pytest.approx(30 * 8192 * 2 * 192 * 2 / 2e9, rel=0.01)  # The cache.
    assert decode.time["launches"] == pytest.approx(211 * 10e-6)
    assert decode.tokens_per_second == pytest.approx(1 / sum(decode.time.values()))


def test_energy_follows_the_stated_figures(tmp_path):
    model = q8mm.load_gguf(write_llama(tmp_path / "m.gguf"))
    figures = {"host": "watts=3", "energy": "mac_pj=7,memory_pj_per_bit=11,static_watts=0.5"}
    decode = profile(model, ["tiny"], prompt_tokens=1, batch=2, **figures).cores[0].phases["decode"]
    watts = 3 * (decode.seconds - decode.time["core"]) + 0.5 * decode.seconds
    picojoules = 7 * decode.total.macs + 11 * 8 * 2 * decode.bytes_per_token
    assert 2 * decode.joules_per_token == pytest.approx(watts + picojoules / 1e12)


def test_several_cores_share_each_matmul_or_take_layers_of_their_own(tmp_path, capsys):
    model = write_llama(tmp_path / "m.gguf", layers=5, width=256, hidden=512, vocabulary=2304)
    arguments = model, "--config=tiny", "--config=tiny,cores=2", "--prompt-tokens=1", "--host=desktop"
    one, two = (core["phases"]["decode"] for core in as_json(capsys, *arguments)["cores"])
    assert one["total"]["cycles"] / two["total"]["cycles"] == pytest.approx(2, rel=0.05)
    stages = two["pipeline"]["stages"]
    assert [(it["first_layer"], it["last_layer"]) for it in stages] == [
        (0, 2),
        (3, 4),
    ]  # The head is a layer's worth.
    assert two["pipeline"]["seconds"] == pytest.approx(one["seconds"])
    assert two["pipeline"]["tokens_per_second"] == 1 / max(it["seconds"] for it in stages)
    assert main(["profile", *map(str, arguments)]) == 0
    assert "as a pipeline on tiny,cores=2" in capsys.readouterr().out


def test_a_bare_unit_is_never_bound_by_memory(tmp_path, capsys):
    unit = Path(__file__).parents[2] / "examples/unit/unit.f"
    arguments = (
        write_llama(tmp_path / "m.gguf"),
        f"--rtl={unit}",
        "--prompt-tokens=2",
        f"--html={tmp_path}/p.html",
    )
    assert as_json(capsys, *arguments)["cores"][0]["phases"]["decode"]["total"]["limit"] == "array"


def test_sparse_compresses_what_gains_and_comes_close_to_the_real_weights(tmp_path, capsys):
    zeros = {"ffn_up": 0.8, "ffn_down": 0.5, "attn_q": 0.03}
    path = write_llama(tmp_path / "m.gguf", width=512, hidden=768, zeros=zeros, types={"attn_k": "Q4_0"})
    arguments = path, "--config=default", "--config=tiny", "--prompt-tokens=1"
    dense, sparse = as_json(capsys, *arguments), as_json(capsys, *arguments, "--sparse")
    assert sparse["cores"][1] == dense["cores"][1]
    assert sparse["assumptions"][-1].startswith("4 tensors gain")
    before, after = (found["cores"][0]["phases"]["decode"] for found in (dense, sparse))
    assert {kind for kind, load in after["kinds"].items() if load != before["kinds"][kind]} == {
        "ffn_up",
        "ffn_down",
    }
    macs = after["total"]["macs"] + after["declined"][0]["macs"]
    assert (before["sparse_share"], after["sparse_share"]) == (0, 4 * 512 * 768 / macs)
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
    assert prefill["core_tokens_per_second"] == pytest.approx(32 * 100e6 / prefill["total"]["cycles"])
    assert prefill["total"]["cycles"] == sum(kind["cycles"] for kind in prefill["kinds"].values())
    with q8mm.Device("tiny") as device:
        one = random_job((32, 128, 128), "q8_0")
        result = device.run(one.w, one.x)
    assert prefill["kinds"]["attn_q"]["cycles"] == 2 * result.cycles
    assert prefill["kinds"]["attn_q"]["utilization"] == pytest.approx(result.utilization)


def test_a_split_model_of_mixed_types_tells_what_each_core_cannot_take(tmp_path, capsys):
    types = {"attn_q": "Q4_0", "attn_k": "Q5_0", "attn_v": "Q4_1", "attn_output": "Q5_1", "ffn_down": "Q2_K"}
    write_llama(tmp_path / "m.gguf", hidden=256, types=types, split_max_tensors=12)
    arguments = tmp_path / "m-00002-of-00002.gguf", "--config=default", "--config=tiny", "--prompt-tokens=2"
    default, tiny = (core["phases"]["decode"] for core in as_json(capsys, *arguments)["cores"])
    macs = 2 * (3 * 64 * 64 + 3 * 256 * 64) + 160 * 64
    declined = {"f16": 2 * 256 * 2 * 64, "q2_K": 2 * 256 * 64}  # Attention, over 256 keys.
    assert {each["format"]: each["macs"] for each in default["declined"]} == declined
    assert default["declined_share"] == sum(declined.values()) / (macs + declined["f16"])
    assert default["total"]["macs"] == macs - 2 * 256 * 64
    assert {each["format"].upper() for each in tiny["declined"]} == {"F16", *types.values()}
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
    name = "</title><script>alert(1)</script><img src=x> & $x^$ [red]\x1b[2J"
    model = write_llama(tmp_path / "m.gguf", name=name)
    assert (
        main(["profile", str(model), "--config=tiny", "--prompt-tokens=4", f"--html={tmp_path}/p.html"]) == 0
    )
    terminal = capsys.readouterr().out
    assert "[red]\\x1b[2J" in terminal
    page = Page((tmp_path / "p.html").read_text(encoding="utf-8"))
    assert (page.tags["svg"], page.tags["table"], page.tags["script"], page.tags["img"]) == (2, 7, 0, 0)
    assert all(link.startswith("#") for link in page.links)
    assert name in page.text
    for text in ("Time to the first token", "Memory footprint", "The host multiplies", "simulated once"):
        assert text in page.text
        assert text in terminal


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--prompt-tokens=0", "at least one token"),
        ("--micro-batch=-1", "at least one token"),
        ("--context=4 --prompt-tokens=5", "does not fit"),
        ("--context=100000 --batch=200", "at most"),
        ("--batch=300", "llama.cpp cannot run"),
        ("--as=q9", "unknown type"),
        ("--as=q4_0 --sparse", "not known"),
        ("--host=z80", "the names are a53"),
        ("--host=gb_s=0", "above 0"),
        ("--energy=mac_pj=much", "needs a number"),
        ("--clock-mhz=nan", "above 0"),
        ("--config=huge", "unknown configuration"),
        ("--html={model}", "exists and is not a page"),
    ],
)
def test_bad_options_are_refused(tmp_path, capsys, option, message):
    model = write_llama(tmp_path / "m.gguf")
    assert main(["profile", str(model), "--config=tiny", *option.format(model=model).split()]) == 1
    assert message in capsys.readouterr().err


def assert_agrees_with_a_real_run(capsys, model, config, prompt, micro_batch):
    llama = [*llama_bench(model, prompt, 1), "-ub", str(micro_batch), "-fa", "1"]
    outcome = bridged(f"--backend=rtl --config={config}", llama)
    real, options = outcome.report, (model, f"--config={config}", f"--micro-batch={micro_batch}")
    phases = as_json(capsys, *options, f"--prompt-tokens={prompt}")["cores"][0]["phases"]
    if prompt > 256:  # llama-bench generates from an empty cache.
        phases["decode"] = as_json(capsys, *options, "--prompt-tokens=1")["cores"][0]["phases"]["decode"]
    assert real["rtl_macs"] == sum(phase["total"]["macs"] for phase in phases.values())
    assert real["cpu_macs"] == sum(each["macs"] for phase in phases.values() for each in phase["declined"])
    assert real["declined"]["attention"]["macs"] > 0
    assert "tokens/s" in outcome.stderr
    for name, phase in phases.items():
        ran = real["projection"]["phases"][name]
        assert ran["tokens"] == phase["tokens"]
        assert ran["cycles"] == phase["total"]["cycles"]
        assert ran["time"] == pytest.approx(phase["time"], rel=0.02)


def test_the_projection_is_that_of_llama_cpp_on_smollm2(smollm2, capsys):
    assert_agrees_with_a_real_run(capsys, smollm2("q8_0"), "default,memory=ddr4-2400,cores=2", 5, 512)


def test_the_projection_is_that_of_llama_cpp_over_several_batches_and_formats(tmp_path, capsys):
    types = {"attn_q": "Q4_0", "attn_k": "Q5_0", "attn_v": "F16", "attn_output": "Q5_1", "ffn_down": "Q6_K"}
    model = write_llama(tmp_path / "m.gguf", hidden=256, types=types)
    assert_agrees_with_a_real_run(capsys, model, "default", 2700, 500)


@pytest.mark.nightly
def test_the_projection_is_close_to_that_of_llama_cpp_with_experts(capsys):
    """The prompt is ordinary text, since the cycles depend on which experts its tokens pick."""
    prompt = (
        "The council met on Tuesday to decide whether the swimming pool should stay open through the winter. "
        "Heating it costs about 40,000 a year, and only a few dozen people come on a weekday morning. "
        "A doctor argued that those few are mostly elderly, and would otherwise take no exercise at all. "
        "After two hours the members agreed to cover the roof with solar panels, and to vote again in May."
    )
    model, program = granite("q4_k_m"), conda.environment("llama") / "bin/llama-completion"
    options = "-n 2 --ignore-eos -no-cnv --no-warmup -t 1 -c 256"
    llama = [program, "-m", model, "-p", prompt, *options.split()]
    ran = bridged("--backend=rtl --config=default", llama).report["projection"]["phases"]
    tokens = f"--prompt-tokens={ran['prefill']['tokens']}"
    projected = as_json(capsys, model, "--config=default", tokens)["cores"][0]["phases"]
    ratios = {name: phase["total"]["cycles"] / ran[name]["cycles"] for name, phase in projected.items()}
    print(tokens, ratios)
    assert ratios == dict.fromkeys(("prefill", "decode"), pytest.approx(1, abs=0.02))
