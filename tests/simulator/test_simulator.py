"""The memory's timing, faults in the shared library, and its build. A puppet stands in for the core."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources
from q8mm.tools.cache import cache_dir

PUPPET = Path(__file__).parents[1] / "data" / "puppet_core.sv"
REGISTERS = re.findall(r"\w+", re.search(r"enum int \{(.*?)\}", PUPPET.read_text(), re.DOTALL)[1])
OKAY, SLVERR, DECERR = 1, 4, 8  # as the puppet's Responses has them


def write_puppet(folder, word):
    """Its path has a space, as a checkout's may."""
    folder /= "a b"
    folder.mkdir(exist_ok=True)
    shutil.copy(PUPPET, folder)
    (folder / "word.svh").write_text(f"`define WORD {word}\n")
    (folder / "core.f").write_text(PUPPET.name)
    return folder / "core.f"


class Puppet(Simulator):
    def __init__(self, rtl, config="tiny", **options):
        config = get_config(config)
        super().__init__(build_library(config, read_sources(rtl)), config, **options)
        self.page = np.zeros(4096, np.uint8)
        self["Address"] = self.attach(self.page, writable=True) % 2**32

    def __getitem__(self, name):
        return self.read_register(4 * REGISTERS.index(name))

    def __setitem__(self, name, value):
        self.write_register(4 * REGISTERS.index(name), value)

    def bursts(self, kind, count, beats):
        """The cycles of the first and the last answer, counted from the first address."""
        self["Beats"], self[kind] = beats, count
        while not self.wait(10_000):
            pass
        return self["FirstAnswer"], self["LastAnswer"]


@pytest.fixture
def rtl(tmp_path):
    return write_puppet(tmp_path, 1)


@pytest.mark.parametrize(("config", "latency"), [("tiny", 64), ("tiny,read_latency=200", 200)])
def test_reads_come_after_their_latency_which_overlaps(rtl, config, latency):
    puppet = Puppet(rtl, config)
    assert puppet.bursts("Reads", 1, 1) == (latency, latency)
    assert puppet.bursts("Reads", 20, 1) == (latency, latency + 19)
    assert puppet.bursts("Reads", 100, 16) == (latency, latency + 1599)
    assert (puppet["MostInFlight"], puppet["Responses"]) == (32, OKAY)


@pytest.mark.parametrize(("config", "latency"), [("tiny", 64), ("tiny,write_latency=200", 200)])
def test_writes_are_answered_after_their_last_beat_and_land_only_then(rtl, config, latency):
    puppet = Puppet(rtl, config)
    puppet["Beats"], puppet["Writes"] = 4, 1
    assert not puppet.wait(latency - 4)
    assert not puppet.page.any()
    assert puppet.wait(100)
    assert puppet.page.nonzero()[0].tolist() == list(range(32))
    assert puppet.bursts("Writes", 100, 16) == (15 + latency, 1599 + latency)
    assert puppet["LastData"] == 1599


@pytest.mark.parametrize("kind", ["Reads", "Writes"])
def test_bursts_in_flight_are_limited(rtl, kind):
    for config, most in ("tiny", 32), ("tiny,outstanding=3", 3):
        puppet = Puppet(rtl, config)
        puppet.bursts(kind, 100, 1)
        assert puppet["MostInFlight"] == most


@pytest.mark.parametrize("kind", ["Reads", "Writes"])
@pytest.mark.parametrize("bandwidth", [0.75, 0.5, 0.3, 0.001])
def test_bandwidth_paces_the_beats_alike_after_any_job(rtl, kind, bandwidth):
    puppet = Puppet(rtl, f"tiny,bandwidth={bandwidth}")
    first = puppet.bursts(kind, 10, 16)
    assert abs(first[1] - (64 + 159 / bandwidth)) <= 1
    assert puppet.bursts(kind, 10, 16) == first


@pytest.mark.parametrize("kind", ["Reads", "Writes"])
def test_errors_are_injected_once_and_unmapped_memory_gives_decerr(rtl, kind):
    puppet = Puppet(rtl)
    puppet.inject_error(write=kind == "Writes", after=8)
    responses = []
    for address in (puppet["Address"],) * 3 + (0,):
        puppet["Address"] = address
        puppet.bursts(kind, 2, 4)
        responses.append(puppet["Responses"])
    assert responses == [OKAY, OKAY | SLVERR, OKAY, DECERR]


def test_stalls_follow_their_seed(rtl):
    one, again, other = (Puppet(rtl, stall=0.5, seed=seed).bursts("Reads", 50, 16) for seed in (1, 1, 2))
    assert one == again != other
    assert 1400 < one[1] < 2000


def test_a_burst_over_a_4_kib_boundary_is_refused(rtl):
    puppet = Puppet(rtl)
    puppet["Address"] += 0xFF8
    with pytest.raises(q8mm.RtlError, match="AR: a burst crosses a 4 KiB boundary"):
        puppet.bursts("Reads", 1, 2)


@pytest.mark.parametrize(("kind", "channel"), [("Reads", "AR"), ("Writes", "AW")])
def test_memory_that_never_answers_is_a_hang_with_its_channel(rtl, kind, channel):
    with pytest.raises(q8mm.RtlError, match=f"hang: .* the {channel} channel waits for {channel}READY"):
        Puppet(rtl, stall=1).bursts(kind, 1, 1)


def test_an_assertion_raises_and_the_process_and_the_core_live(rtl):
    puppet, bystander = Puppet(rtl), Puppet(rtl)
    for fault, message in [(1, "planted assertion"), (2, "planted fatal"), (3, r"\$finish")] * 3:
        with pytest.raises(q8mm.RtlError, match=message) as raised:
            puppet["Fail"] = fault
        assert "puppet_core.sv" in str(raised.value)
        assert bystander["Word"] == 1
        puppet.reset()
        assert puppet["Word"] == 1


def test_misuse_is_an_error_and_no_crash(rtl):
    with closing(Puppet(rtl)) as puppet, pytest.raises(ValueError, match="contiguous"):
        puppet.attach(np.zeros(8, np.uint8)[::2], writable=False)
    with pytest.raises(q8mm.Error, match="closed"):
        puppet.wait(1)
    with pytest.raises(ValueError, match="probability"):
        Puppet(rtl, stall=2)
    with pytest.raises(q8mm.RtlError, match="id register reads 0x0"):
        q8mm.Device("tiny", rtl=rtl)


def test_a_build_is_never_stale(rtl):
    assert Puppet(rtl)["Word"] == 1
    include = rtl.with_name("word.svh")
    before = include.stat()
    include.write_text("`define WORD 2\n")
    os.utime(include, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (Puppet(rtl)["Word"], Puppet(rtl)["Bus"]) == (2, 8)
    assert Puppet(rtl, "tiny,bus_bytes=16")["Bus"] == 16


def test_the_memorys_timing_needs_no_build_of_its_own(rtl):
    plain, slow = (build_library(get_config(c), read_sources(rtl)) for c in ("tiny", "tiny,read_latency=9"))
    assert plain == slow


def test_builds_may_be_killed_and_may_race(tmp_path):
    word = secrets.randbelow(2**31)  # So that the cache has no such build.
    rtl = write_puppet(tmp_path, word)
    script = (
        "import logging, sys; from test_simulator import Puppet; logging.basicConfig(level='INFO');"
        "print(Puppet(sys.argv[1])['Word'])"
    )

    def start():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-c", script, rtl]
        return subprocess.Popen(
            command, cwd=Path(__file__).parent, text=True, start_new_session=True, **pipes
        )

    with start() as doomed:
        assert any("building the simulator" in line for line in doomed.stderr)
        time.sleep(0.2)
        os.killpg(doomed.pid, signal.SIGKILL)
    outputs = [racer.communicate() for racer in [start(), start()]]
    assert [out for out, _ in outputs] == [f"{word}\n"] * 2, outputs
    assert sum("building the simulator" in err for _, err in outputs) == 1
    assert Puppet(rtl)["Word"] == word
    entry = build_library(get_config("tiny"), read_sources(rtl)).parent
    assert entry.is_relative_to(cache_dir())
    shutil.rmtree(entry)


def test_a_syntax_error_is_a_build_error_and_auto_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_RTL", str(write_puppet(tmp_path, ")")))
    x = np.ones((2, 32))
    with pytest.raises(q8mm.BuildError, match=r"puppet_core\.sv.*syntax error"):
        q8mm.matmul(q8mm.quantize(x), x, min_macs=0)
