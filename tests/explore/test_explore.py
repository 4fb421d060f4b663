"""`q8mm explore`: its search, its formula for cycles, and its reports."""

import json
from dataclasses import replace
from itertools import product

import pytest

import q8mm
from q8mm.bridge.op import Op
from q8mm.commands.main import main
from q8mm.debug.samples import random_job
from q8mm.explore import cycles
from q8mm.explore.exploration import explore
from q8mm.explore.search import Point, front, search
from q8mm.profile.llama import Node
from q8mm.profile.projection import profile
from q8mm.profile.workload import Use, read_workload
from q8mm.simulator.config import Config, get_config
from q8mm.synth import area
from q8mm.synth.boards import BOARDS
from support.headers import write_llama3
from support.llama_shapes import TINY, write_llama


def matmul(format, m, n, k):
    return Node(Op("MUL_MAT", format, "f32", (1, 1, n, k), (1, 1, m, k), (1, 1, m, n), True), "", 0)


@pytest.mark.parametrize("config", ["tiny", "default", "default,memory=ddr4-2400", "default,memory=hbm2"])
def test_the_formula_is_near_the_rtl(config):
    ratios = {}
    with q8mm.Device(config) as device:
        formats = [name for name in ("q8_0", "q4_0", "q4_K", "q6_K") if name in device.config.formats]
        for format, shape in product(formats, [(1, 512, 4096), (1, 1536, 768), (128, 384, 2048)]):
            job = random_job(shape, format)
            estimate = cycles.estimate(device.config, matmul(format, *shape))
            ratios[format, shape] = round(estimate.cycles / device.run(job.w, job.x).cycles, 2)
    print(ratios)
    assert ratios == dict.fromkeys(ratios, pytest.approx(1, abs=0.25))


def test_the_walk_finds_what_trying_everything_finds():
    choices = {"rows": (1, 2, 4, 8), "cols": (1, 2, 4, 8), "bus_bytes": (8, 16, 32, 64)}
    choices |= {"tile_m": (32, 64, 128), "chunk_blocks": (4, 8, 16, 32)}
    base = Config(formats=("q8_0", "q4_K"), features=(), memory="ddr4-2400")

    def judge(config):
        needed = area.estimate(config)
        time = sum(
            cycles.estimate(config, matmul("q4_K", m, 4096, 4096)).cycles * n for m, n in ((512, 1), (1, 99))
        )
        return Point(config, (needed.luts, needed.block_rams), 1 / time) if needed.block_rams < 300 else None

    every = [
        judge(replace(base, **dict(zip(choices, values, strict=True))))
        for values in product(*choices.values())
    ]
    found, judged = search(base, choices, judge)
    assert judged < len(every)
    for best in front(filter(None, every), 1):
        assert any(point.area <= best.area and point.rate > 0.98 * best.rate for point in found)


def test_llama3_gets_k_quants_on_a_kv260_and_is_told_that_it_is_too_large(tmp_path, capsys):
    arguments = ["explore", str(write_llama3(tmp_path / "m.gguf")), "--as=q4_k_m", "--board=KV260"]
    fixed = "--fix=tile_n=128"
    assert main([*arguments, fixed, "--finalists=0", "--json", f"--html={tmp_path}/p.html"]) == 0
    found = json.loads(capsys.readouterr().out)
    points = [(each["share"], each["estimated"]["goal"]) for each in found["front"]]
    assert len(points) > 3
    assert all(sorted(column) == list(column) for column in zip(*points, strict=True))
    winner = get_config(found["winner"]["config"])
    assert BOARDS["kv260"].fits(area.estimate(winner))
    assert winner.chunk_blocks >= 16  # Short chunks waste the DRAM, and 8 is no better than 4.
    assert ("q4_K" in winner.formats, winner.tile_n, winner.memory) == (True, 128, "ddr4-2400")
    assert not any("are simulated" in sentence for sentence in found["assumptions"])
    assert "DOES NOT FIT THE BOARD" in (tmp_path / "p.html").read_text(encoding="utf-8")


def test_a_finalist_has_the_profiles_rates_and_names_stay_text(tmp_path, capsys):
    model = write_llama(tmp_path / "m.gguf", name="<script>", width=256, hidden=512)
    arguments = ["explore", str(model), "--context=8", "--budget=dsps=500", f"--fix={TINY}", "--goal=decode"]
    assert main([*arguments, f"--html={tmp_path}/p.html"]) == 0
    assert "Build tiny,memory=ddr4-2400." in capsys.readouterr().out
    assert "<script>" not in (tmp_path / "p.html").read_text(encoding="utf-8")
    result = explore(read_workload(q8mm.load_gguf(model), Use(8)), budget={"dsps": 500}, fixed=TINY)
    assert [result.profile] == profile(q8mm.load_gguf(model), [result.winner.config], context=8).cores
    prefill, decode = result.profile.phases.values()
    assert result.winner.simulated.goal == pytest.approx((8 + 128) / (prefill.seconds + 128 * decode.seconds))


@pytest.mark.nightly
def test_the_winner_is_synthesised(tmp_path):
    workload = read_workload(q8mm.load_gguf(write_llama(tmp_path / "m.gguf")), Use(8))
    result = explore(workload, BOARDS["kv260"], fixed=TINY, finalists=0, synthesize_winner=True)
    assert vars(result.winner.area) == pytest.approx(vars(result.synthesized), rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "name a --board"),
        ("--budget=luts=100", "no core fits"),
        ("--board=kv260 --fix=rows=3", "power of two"),
        ("--board=kv260 --fix=wheels=4", "unknown setting"),
        ("--board=kv260 --html={model}", "exists and is not a page"),
    ],
)
def test_bad_options_are_refused(tmp_path, capsys, options, message):
    model = write_llama(tmp_path / "m.gguf")
    assert main(["explore", str(model), *options.format(model=model).split()]) == 1
    assert message in capsys.readouterr().err
