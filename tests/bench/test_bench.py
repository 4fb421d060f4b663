"""`q8mm bench`, at small sizes. Nothing here asserts a speed."""

import json
import shutil
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import q8mm
from q8mm.bench import features, programs, rivals, speed
from q8mm.bench.columns import COLUMNS
from q8mm.bench.suite import Benchmark
from q8mm.bench.suites import DEFAULT, SUITES
from q8mm.commands.main import main
from q8mm.debug.samples import random_job
from q8mm.dispatch.adaptive import Hardware
from q8mm.simulator.config import WEIGHT_FORMATS, get_config
from q8mm.tools.cache import cache_dir
from q8mm_tb.run import PERIOD_NS
from support.llama_shapes import write_llama

SMALL = "--config=tiny", "--max-size=64"


def bench(capsys, *arguments, small=SMALL):
    assert main(["bench", *small, *arguments, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    for tables in report["suites"].values():
        for table in tables:
            assert table["rows"], table["note"]
            for row in table["rows"]:
                assert all(value or key == "cpu_ops" for key, value in row.items())
                assert all(COLUMNS[key].show(value) for key, value in row.items())
    return report


def test_the_default_suites_with_their_plot(tmp_path, capsys):
    report = bench(capsys, "--clock-mhz=0.01", f"--plot={tmp_path}/bench.png")
    assert tuple(report["suites"]) == DEFAULT
    assert (tmp_path / "bench.png").read_bytes().startswith(b"\x89PNG")
    job = random_job((64, 64, 64), "q8_0")
    with q8mm.Device("tiny") as device:
        result = device.run(job.w, job.x)
    assert (report["config"], report["rtl_hash"]) == ("tiny", result.rtl_hash)
    rows = {name: tables[0]["rows"] for name, tables in report["suites"].items()}
    cube = rows["utilization"][0]
    assert (cube["shape"], cube["cycles"], cube["utilization"]) == (
        "64×64×64",
        result.cycles,
        result.utilization,
    )
    assert cube["bus_share"] == 64 * 2 * 34 / (result.cycles * 8)
    assert [row["cycles"] for row in rows["workers"][:2]] == [result.cycles] * 2
    first, last = rows["speed"][0], rows["crossover"][-1]
    assert first["simulated_to_ggml"] == first["simulated_gmacs"] / first["ggml_gmacs"]
    assert last["projected_us"] > result.projected_seconds(0.01) * 1e6
    assert last["projected_speedup"] == pytest.approx(last["cpu_us"] / last["projected_us"])


def test_sweeps_overheads_and_memory(capsys):
    suites = bench(capsys, "sweeps", "overheads", "memory")["suites"]
    assert [row["shape"] for row in suites["sweeps"][1]["rows"]] == [f"{1 << i}×64×64" for i in range(7)]
    assert [table["title"] for table in suites["overheads"]][::2] == ["Quantisers", "Warm start"]
    assert all(row["peak_mb"] < 2 * row["data_mb"] + 200 for row in suites["memory"][0]["rows"])


def test_every_format_of_the_core_is_shown(capsys):
    assert main(["bench", "formats", "--config=small", "--max-size=64"]) == 0
    text = capsys.readouterr().out
    assert all(text.count(format) == 2 for format in WEIGHT_FORMATS)


def test_sparse_weights_over_their_zeros(tmp_path, capsys):
    report = bench(capsys, "sparse", "--config=default", "--max-size=256", f"--plot={tmp_path}/p.svg")
    vector, batch, _ = (table["rows"] for table in report["suites"]["sparse"])
    assert vector[0]["speedup"] < 1 < vector[3]["speedup"] < vector[5]["speedup"]
    assert [vector[3]["byte_ratio"], batch[3]["byte_ratio"]] == pytest.approx([1.5, 1.5], abs=0.03)
    assert main(["bench", "sparse", *SMALL]) == 0
    assert "tiny lacks the feature sparse" in capsys.readouterr().out


def test_stages_and_convolutions():
    with q8mm.Device("default") as device:
        tables = features.fused(Benchmark(device, Hardware(100), max_size=40))
        stages, convolutions = (table.rows for table in tables)
    assert len(stages) == 8
    assert all(row["to_bare"] == row["cycles"] / stages[0]["cycles"] for row in stages)
    assert [row["shape"] for row in convolutions] == ["40×40×120", "20×40×120", "400×40×147", "1600×40×360"]
    assert convolutions[2]["utilization"] == 400 * 40 * 147 / (convolutions[2]["cycles"] * 2048)


def test_the_fused_suite_on_a_core_without_features(capsys):
    stages, _ = bench(capsys, "fused", "--max-size=32")["suites"]["fused"]
    assert [row["what"] for row in stages["rows"]] == ["the bare matmul"]


@pytest.mark.nightly
def test_what_is_unused_is_timed_against_cores_without_it(capsys):
    rows = bench(capsys, "unused", "--config=small")["suites"]["unused"][0]["rows"]
    cores = [get_config(row["what"]) for row in rows[:5]]
    assert [("q4_K" in each.formats, "rows" in each.features, "add" in each.features) for each in cores] == [
        (True, True, True),
        (False, True, True),
        (True, False, True),
        (True, False, False),
        (False, False, False),
    ]
    assert rows[1]["first_to_this"] == pytest.approx(rows[0]["simulated_gmacs"] / rows[1]["simulated_gmacs"])


def test_another_checkout_runs_its_own_code(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(rivals, "_ROUNDS", 1)
    root = Path(__file__).parents[2]
    shutil.copytree(root / "model", tmp_path / "model")
    (tmp_path / "rtl").symlink_to(root / "rtl")
    with (tmp_path / "model/q8mm/__init__.py").open("a") as file:
        file.write("Result.cycles = 7\n")
    ours, theirs = bench(capsys, "against", f"--against={tmp_path}")["suites"]["against"][0]["rows"][:2]
    assert (theirs["what"], theirs["cycles"]) == (str(tmp_path), 7)
    assert ours["cycles"] > 64**3 / 64


def test_many_jobs_are_measured_through_the_queue_and_one_by_one(capsys):
    queued, alone, *_ = bench(capsys, "queue", "--config=small")["suites"]["queue"][0]["rows"]
    assert queued["cycles"] < alone["cycles"]
    assert queued["utilization"] == 16 * 64**3 / (queued["cycles"] * 128)


def test_each_format_is_timed_against_the_first_and_against_ggml(capsys, monkeypatch):
    monkeypatch.setattr(speed, "_ROUNDS", 1)
    monkeypatch.setattr(speed, "cpu_seconds", partial(speed.cpu_seconds, least=1e-4))
    many, one = bench(capsys, "format-speed", "--config=small")["suites"]["format-speed"]
    assert [table["title"].split()[-1] for table in (many, one)] == ["64×64×256", "1×64×256"]
    assert tuple(row["format"] for row in one["rows"]) == WEIGHT_FORMATS
    assert one["rows"][0]["simulated_to_first"] == 1


def test_a_layer_is_measured_against_its_bare_matmuls(capsys):
    many, one = bench(capsys, "layers", "--config=small")["suites"]["layers"][0]["rows"]
    assert (many["shape"], one["shape"]) == ("64×64×64", "1×64×64")
    assert 1 < many["to_bare"] < many["to_queued"]


def test_finished_suites_are_printed_at_an_interrupt(capsys, monkeypatch):
    monkeypatch.setitem(SUITES, "sweeps", lambda _: signal.raise_signal(signal.SIGTERM))
    assert main(["bench", "utilization", "sweeps", *SMALL, "--json"]) == 128 + signal.SIGTERM
    report = json.loads(capsys.readouterr().out)
    assert (report["finished"], list(report["suites"])) == (False, ["utilization"])


def test_llama_cpp(tmp_path, capsys):
    (table,) = bench(capsys, "llama", f"--model={write_llama(tmp_path / 'm.gguf')}")["suites"]["llama"]
    assert table["rows"][0]["rtl_ops"] == (1 + 8) * (2 * 7 + 1)


def test_cocotb(capsys):
    assert programs.CYCLE_NS == PERIOD_NS
    (table,) = bench(capsys, "cocotb", small=SMALL[:1])["suites"]["cocotb"]
    assert [row["what"] for row in table["rows"]] == ["smoke", "random"]


@pytest.mark.nightly
def test_a_cold_build_leaves_the_cached_one_alone(capsys):
    q8mm.Device("tiny").close()
    before = {path: path.stat().st_mtime_ns for path in cache_dir().glob("simulator/*/*.so")}
    assert bench(capsys, "build", small=SMALL[:1])["suites"]["build"][0]["rows"][0]["cpu_seconds"] > 1
    assert all(path.stat().st_mtime_ns == time for path, time in before.items())


@pytest.mark.parametrize(
    "suite", ["speed", "utilization", "workers", "crossover", "formats", "format-speed", "sweeps"]
)
def test_one_wrong_bit_fails_the_benchmark(suite, monkeypatch, capsys):
    run = q8mm.Device.run

    def wrong(*arguments, **options):
        result = run(*arguments, **options)
        bits = result.output.view("u4").copy()
        bits[-1, -1] ^= 1
        return replace(result, output=bits.view("f4"))

    monkeypatch.setattr(q8mm.Device, "run", wrong)
    assert main(["bench", suite, *SMALL]) == 1
    assert "gives a wrong result: 1 of" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("faster", "verdict"),
    [("crcrr", "from 3 on"), ("rrr", "at every size"), ("rrc", "CPU is faster at the largest")],
)
def test_the_crossover_is_where_the_hardware_leads_for_good(faster, verdict):
    rows = [{"shape": size, "faster": {"c": "cpu", "r": "rtl"}[each]} for size, each in enumerate(faster)]
    assert verdict in speed.crossing(rows)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("typo", f"the suites are {', '.join(SUITES)}"),
        ("llama", "needs --model"),
        ("--against=/", "no checkout of q8mm"),
        ("--max-size=8", "at least 32"),
        ("--clock-mhz=0", "above 0"),
        ("--plot=bench.txt", "must end in .png"),
        ("--calibrate=c.json", "needs --clock-mhz"),
    ],
)
def test_bad_arguments_are_refused(argument, message, capsys):
    assert main(["bench", "--config=tiny", argument]) == 1
    assert message in capsys.readouterr().err
