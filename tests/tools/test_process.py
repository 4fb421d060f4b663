"""A build's programs end with the process that started them."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from q8mm.tools.process import excerpt

# A step with a child of its own, as make has compilers. It is started from the main thread or from another.
BUILD = """
import sys
from concurrent.futures import ThreadPoolExecutor
from q8mm.commands.main import exit_status
from q8mm.tools.process import run

def build():
    run(["sh", "-c", "sleep 600 & echo $! > compiler.tmp; mv compiler.tmp compiler; wait"], what="building")

def on_a_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(build).result()

sys.exit(exit_status("q8mm", on_a_thread) if sys.argv[1] == "command" else build())
"""


def within_seconds(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("caller", ["command", "library"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_build_leaves_nothing_running(tmp_path, caller, number):
    with subprocess.Popen([sys.executable, "-c", BUILD, caller], cwd=tmp_path) as python:
        within_seconds((tmp_path / "compiler").exists)
        compiler = psutil.Process(int((tmp_path / "compiler").read_text()))
        python.send_signal(number)
    within_seconds(lambda: has_ended(compiler))
    assert python.returncode == (
        128 + number if caller == "command" and number != signal.SIGKILL else -number
    )


def test_an_excerpt_starts_at_the_message_of_a_simulations_fatal_error():
    log = "hello\n[120] %Fatal: a.sv:2: it is not initialised\n%Error: a.sv:2: Verilog $stop"
    assert excerpt(log) == log.removeprefix("hello\n")
