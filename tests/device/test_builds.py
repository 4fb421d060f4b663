"""The guided build: when it is made, who takes it up, and what a process leaves behind."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import q8mm
from q8mm.debug.samples import random_job
from q8mm.device import builds
from q8mm.errors import BuildError
from q8mm.simulator.build import Recipe
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources

JOB = random_job((16, 256, 1024), "q8_0")


@pytest.fixture
def rtl(tmp_path, monkeypatch):
    """The example unit, under a hash that the cache has not seen."""
    monkeypatch.setenv("Q8MM_BUILD", "auto")
    folder = shutil.copytree(Path(__file__).parents[2] / "examples/unit", tmp_path / "unit")
    with (folder / "q8mm_unit.sv").open("a") as file:
        file.write(f"// {secrets.token_hex()}\n")
    return folder / "unit.f"


def ledger(rtl):
    return Recipe(get_config(), read_sources(rtl)).plain().with_name("seconds")


def test_running_and_later_devices_take_up_the_guided_build(rtl, monkeypatch):
    with q8mm.Device(rtl=rtl) as device:
        w = device.upload(JOB.w)
        plain = device.run(w, JOB.x)
        assert device.build == "plain"
        ledger(rtl).write_bytes(bytes(builds._START_AFTER))
        monkeypatch.setattr(builds, "_BACKGROUND_NICENESS", 0)
        device._cores._unrecorded = 1
        device.run(w, JOB.x)
        deadline = time.monotonic() + 600
        while device.build == "plain" and ledger(rtl).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert device.build == "guided"
        guided = device.run(w, JOB.x)
        assert str(device._cores.library) in Path("/proc/self/maps").read_text()
    assert np.array_equal(guided.output, plain.output)
    assert guided.counters == plain.counters
    assert q8mm.Device(rtl=rtl).build == "guided"
    monkeypatch.setenv("Q8MM_BUILD", "plain")
    assert q8mm.Device(rtl=rtl).build == "plain"


def test_a_long_used_build_is_guided_first_and_a_failure_leaves_the_plain_one(rtl, monkeypatch, caplog):
    def fail(*_):
        raise BuildError("no room")

    monkeypatch.setattr(builds, "_python", fail)
    ledger(rtl).write_bytes(bytes(builds._WAIT_AFTER))
    for _ in range(2):
        with q8mm.Device(rtl=rtl) as device:
            assert device.build == "plain"
            assert np.array_equal(device.run(JOB.w, JOB.x).output, JOB.expected())
    assert caplog.text.count("no room") == 1


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_outlives_the_process(rtl, tmp_path, killed):
    ledger(rtl).write_bytes(bytes(builds._START_AFTER))
    script = (
        "import sys, q8mm; device = q8mm.Device(rtl=sys.argv[1]); device._cores._unrecorded = 1;"
        "device.run(q8mm.quantize([[1] * 32]), [[1] * 32]); sys.stdin.read()"
    )
    (scratch := tmp_path / "tmp").mkdir()
    env = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", script, rtl], stdin=subprocess.PIPE, env=env) as process:
        while not any(scratch.glob("q8mm-*/obj/hot.h")):
            assert process.poll() is None
            time.sleep(0.02)
        started = psutil.Process(process.pid).children(recursive=True)
        if killed:
            process.send_signal(signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL * killed
    deadline = time.monotonic() + 30
    while any(map(is_alive, started)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert not any(scratch.glob("q8mm-*"))
    assert q8mm.Device(rtl=rtl).build == "plain"


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_an_unknown_choice_is_refused(monkeypatch):
    monkeypatch.setenv("Q8MM_BUILD", "fast")
    with pytest.raises(ValueError, match="auto, plain, guided"):
        q8mm.Device("tiny")
