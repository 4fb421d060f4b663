"""The LiteX system. It needs the `soc` extra, which the gate lacks, so it is imported within the tests."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from q8mm.errors import BuildError
from support.figures import keep

pytestmark = pytest.mark.nightly


@pytest.fixture
def uart(smollm2):
    """`uart(change)` simulates one small job, once `change(jobs, headers)` has had its way."""
    from soc import firmware, simulate, system

    def run(change):
        soc, job = system.make_system(), firmware.choose_jobs(smollm2("q8_0"))[0]
        jobs, headers = [replace(job, w=job.w[:2], y=job.y[:, :2].copy())], system.headers(soc)
        change(jobs, headers)
        return simulate.simulate(system.gateware(soc, firmware.compile_firmware(jobs, headers)))

    return run


@pytest.mark.timeout(3600)
def test_the_system_passes_and_meets_timing_and_has_a_bitstream(smollm2, tmp_path):
    (tmp_path / "soc").symlink_to(Path(__file__).parents[1] / "soc")
    done = subprocess.run(
        [sys.executable, "-m", "soc", smollm2("q8_0")], cwd=tmp_path, capture_output=True, text=True
    )
    keep("soc", done.stdout.splitlines())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "jobs 0x00000003" in done.stdout
    assert b"LFE5U-85F" in (tmp_path / "build/soc/q8mm_soc.bit").read_bytes()[:100]


def test_one_wrong_bit_fails_on_the_uart(uart):
    def change(jobs, headers):
        jobs[0].y.view("u4")[-1, -1] ^= 1

    lines = uart(change)
    assert ("wrong 0x00000001" in lines, lines[-1]) == (True, "FAIL")


def test_the_sdram_needs_its_initialisation(uart):
    def change(jobs, headers):
        name = "generated/sdram_phy.h"
        headers[name] += "#define init_sequence() cdelay(2000)\n"

    with pytest.raises(BuildError, match="SDRAM: it is not initialised"):
        uart(change)
