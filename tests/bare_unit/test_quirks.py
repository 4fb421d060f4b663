"""In both simulators: a broken handshake is named, memory files are found, and the first reset falls."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.device.unit import drive
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources
from q8mm_tb.api import Job, Run, Stalls, simulate, unit_test

FAULTS = ("none", "fickle", "restless", "twice", "deaf", "mute", "polite", "asserting", "talking")
MESSAGES = {
    "fickle": "handshake: out_valid_o fell before out_ready_i",
    "restless": "handshake: out_y_o changed before out_ready_i",
    "twice": "handshake: out_valid_o is high, but no result is due",
    "deaf": r"hang: no transfer for \d+ cycles; in_ready_o stays low, and 0 results are due",
    "mute": r"hang: no transfer for \d+ cycles; out_valid_o stays low, and 40 results are due",
}
RESULT = 0x3EEF_CAFE


def job_with(fault, n=40):
    w, x = np.zeros((n, 34), np.uint8), np.zeros((1, 34), np.uint8)
    x[0, 2] = FAULTS.index(fault)
    return Job(q8mm.from_bytes(w.tobytes(), "q8_0", (n, 32)), q8mm.from_bytes(x.tobytes(), "q8_0", (1, 32)))


@pytest.fixture
def quirky(tmp_path, monkeypatch):
    """Its file list. The working folder is elsewhere."""
    for name in "rtl", "tables", "a/b":
        (tmp_path / name).mkdir(parents=True)
    shutil.copy(Path(__file__).parents[1] / "data/quirky_unit.sv", tmp_path / "rtl")
    (tmp_path / "tables/words.dat").write_text("0000 cafe\n")
    (tmp_path / "rtl/unit.f").write_text("quirky_unit.sv")
    monkeypatch.chdir(tmp_path / "a/b")
    return tmp_path / "rtl/unit.f"


def fast(rtl, **options):
    config = get_config()
    return closing(Simulator(build_library(config, read_sources(rtl)), config, **options))


def result_of(driver):
    (word,) = set(driver.execute(job_with("none"))[0].view(np.uint32).flat)
    return word


@unit_test()
def first_result(bench):
    assert result_of(bench.driver) == RESULT


@unit_test(fault=[*MESSAGES, "polite"])
def faults(bench, fault):
    bench.stalls = Stalls(ready_waits=True) if fault == "polite" else Stalls(0.5, 0.5)
    with pytest.raises(q8mm.RtlError, match=MESSAGES.get(fault, "hang: .* and 1 results are due")):
        bench.execute(job_with(fault))
    assert result_of(bench.driver) == RESULT


@unit_test()
def assertion(bench):
    bench.execute(job_with("asserting"))


@pytest.mark.parametrize("initial", ["zeros", "random"])
def test_the_bench_finds_the_memory_file_and_its_first_reset_falls(quirky, initial):
    simulate(Run(f"{__file__}:first_result", rtl=quirky, initial=initial)).check()


def test_the_bench_names_each_fault(quirky):
    report = simulate(Run(__file__, rtl=quirky))
    assert len(report.cases) == len(MESSAGES) + 3
    (failure,) = report.failures
    assert failure.name == f"{__file__}:assertion"
    assert "the unit's own assertion" in failure.failure


@pytest.mark.parametrize(("fault", "message"), [*MESSAGES.items(), ("asserting", "own assertion")])
def test_the_fast_simulator_names_each_fault_and_recovers(quirky, fault, message):
    with fast(quirky, stall=0.5) as simulator:
        driver = drive(simulator, get_config())
        assert result_of(driver) == RESULT
        with pytest.raises(q8mm.RtlError, match=message):
            driver.execute(job_with(fault))
        assert result_of(driver) == RESULT


def test_a_device_saves_the_job_that_failed_among_many(quirky):
    good, bad = job_with("none"), job_with("mute")
    with (
        q8mm.Device(rtl=quirky) as device,
        pytest.raises(q8mm.RtlError, match=r"(?s)item 1.*--replay.*unit\.f"),
    ):
        device.run_many([(job.w, job.x) for job in (good, bad, good)])


def test_display_goes_whole_to_standard_error(quirky, capfd):
    with fast(quirky) as simulator:
        drive(simulator, get_config()).execute(job_with("talking", n=1))
    out, err = capfd.readouterr()
    assert out == ""
    assert f"{1:2000} words from the unit\n" in err


def test_a_memory_file_is_in_the_hash_and_in_the_build(quirky):
    before, words = read_sources(quirky), quirky.parents[1] / "tables/words.dat"
    words.write_text("0000 f00d\n")
    assert read_sources(quirky).hash != before.hash
    with fast(quirky) as simulator:
        assert result_of(drive(simulator, get_config())) == 0x3EEF_F00D
    with closing(Simulator(build_library(get_config(), before), get_config())) as simulator:
        assert result_of(drive(simulator, get_config())) == RESULT


def test_a_missing_memory_file_is_an_error(quirky):
    (quirky.parents[1] / "tables/words.dat").unlink()
    message = r"words\.dat.*\$readmem file not found"
    with pytest.raises(q8mm.RtlError, match=message):
        q8mm.Device(rtl=quirky)
    with pytest.raises(q8mm.RtlError, match=message):
        simulate(Run("smoke", rtl=quirky)).check()
