"""When the CPU path compiles its loops, and how it keeps them. `test_golden.py` checks their bits."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import q8mm

PROGRAM = """
import sys
import numpy as np
import q8mm
from q8mm import golden

rng = np.random.default_rng(0)
for n in sys.argv[1:]:
    w, x = (q8mm.quantize(rng.standard_normal((rows, 1024))) for rows in (int(n), 1))
    same = np.array_equal(q8mm.matmul(w, x), golden.matmul(w, x))
    print(same, "numba" in sys.modules)
"""


def run(*rows, **env):
    command = [sys.executable, "-W", "error", "-c", PROGRAM, *map(str, rows)]
    return subprocess.check_output(command, env=os.environ | env, text=True).splitlines()


def copy_package(folder):
    shutil.copytree(Path(q8mm.__file__).parent, folder / "q8mm", ignore=shutil.ignore_patterns("__pycache__"))


def test_only_a_large_matmul_waits_for_the_compiler():
    assert run(4095, 4096, 1) == ["True False", "True True", "True True"]


def test_the_loops_are_kept_and_follow_an_edit_to_the_arithmetic(tmp_path):
    copy_package(tmp_path)
    env = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "kept")}
    assert run(4096, **env) == ["True True"]
    assert len(list(tmp_path.glob("kept/*/*.nbc"))) == 2
    arithmetic = tmp_path / "q8mm/golden/arithmetic.py"
    arithmetic.write_text(arithmetic.read_text().replace("sums *= dw * dx", "sums *= dw"))
    assert run(4096, **env) == ["True True"]
    assert len(list(tmp_path.glob("kept/*/*.nbc"))) == 4


def test_it_works_where_no_folder_can_be_written(tmp_path):
    copy_package(tmp_path)
    blocked = tmp_path / "q8mm/cpu/__pycache__"
    blocked.touch()  # A file in a folder's place stops even root.
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert run(4096, PYTHONPATH=str(tmp_path), **homes) == ["True True"]
