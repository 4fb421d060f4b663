"""What users have of the release before the queue: its C example, and copies of its RTL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import q8mm
from q8mm import golden
from q8mm.device import regmap
from q8mm.simulator.config import MODES, get_config
from q8mm_tb.api import Run, simulate
from support.operands import assert_same_bits, random_operands
from support.spy import CopyingPort

ROOT = Path(__file__).parents[2]
RELEASE = "edb1a8b"
FORMATS = ("q8_0", "q4_0", "q5_0", "q4_1", "q5_1")


class ReleasedRegisters(CopyingPort):
    """Our core, behind a map that lacks all that came with the queue."""

    NEW = frozenset((0x14, 0x18, 0x2C, 0x30, 0x34, 0x38, *range(0xD4, 0x100, 4)))

    def read_register(self, offset):
        assert offset not in self.NEW
        return super().read_register(offset) & (0x3F_03FF if offset == regmap.CAPABILITY.offset else -1)

    def write_register(self, offset, value):
        assert offset not in self.NEW
        super().write_register(offset, value)


def check(device):
    assert (device.config.formats, device.config.features) == (FORMATS, MODES)
    rng = np.random.default_rng(0)
    w, x = random_operands(rng, "q5_0", 3, 64, 64)
    y = golden.matmul(w, x)
    result = device.run_many([(w, x), device.matmul(w, device.matmul(w, x))])
    assert_same_bits(np.stack(result.output), np.stack([y, golden.matmul(w, q8mm.quantize(y))]))
    with pytest.raises(ValueError, match="lacks q4_K"):
        device.run(*random_operands(rng, "q4_K", 1, 1, 256))


def run_example(folder, **variables):
    command = [sys.executable, folder / "run_driver.py"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("bit-exact")) == (0, 1), done.stderr


def test_the_released_c_example_runs():
    run_example(ROOT / "tests/data/released", Q8MM_CONFIG="small")


def test_the_driver_needs_no_register_that_the_release_lacks():
    check(q8mm.Device("small", open_port=lambda: ReleasedRegisters(get_config("small"))))


@pytest.mark.nightly
def test_a_copy_of_the_released_rtl_runs_and_passes_the_benches(tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE, "rtl"], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, f"this test needs the commit {RELEASE}: run `git fetch --unshallow`"
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)
    shutil.copy(ROOT / "rtl/fused/q8mm_relu.sv", tmp_path / "rtl/fused")  # The changelog's one upgrade step.
    rtl = tmp_path / "rtl/q8mm.f"
    with q8mm.Device("small", rtl=rtl) as device:
        check(device)
    run_example(ROOT / "examples", Q8MM_CONFIG="small", Q8MM_RTL=str(rtl))
    simulate(Run(config="small", rtl=rtl, folder=tmp_path / "sim")).check()
