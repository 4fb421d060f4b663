"""`q8mm soak`, and the harness under the sanitizers."""

import json
import os
import re
import subprocess
import sys

import pytest

from q8mm.commands.main import main
from q8mm.debug import soak as soaking
from q8mm.debug.saved import load
from q8mm.simulator.build import build_library
from q8mm.simulator.config import MODES, WEIGHT_FORMATS, get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator
from support.planted import plant

SANITIZED = """
import sys
from pathlib import Path
from q8mm.debug.soak import Soak
from q8mm.simulator.config import get_config
tally = Soak(Path(sys.argv[1]), get_config("tiny"), 0, lambda *_: "").run(300, 3)
print(tally.jobs, tally.failures)
"""


def soak(capsys, *arguments):
    status = main(["soak", *map(str, arguments), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert status == (0 if report["passed"] else 1)
    return report


def test_a_short_soak_meets_every_format_feature_and_fault(capsys):
    report = soak(capsys, "--config", "small", "--jobs", 600, "--threads", 3)
    assert (report["failures"], report["jobs"]) == ([], 600)
    wanted = {*WEIGHT_FORMATS, *MODES, "stalled", "read_error", "write_error", "aborted", "reset"}
    wanted |= {"queued", "dependent", "bad_descriptor in a queue", "aborted in a queue"}
    wanted |= {"stream", "scale", "exp", "mul", "factor_column", "reduce=inverse_rms", "y_format=q8_1"}
    assert wanted <= set(report["counts"])


def test_the_jobs_follow_the_seed_and_not_the_threads(capsys):
    one, three, other = (
        soak(capsys, "--config", "tiny", "--jobs", 90, "--threads", threads, "--seed", seed)
        for threads, seed in [(1, 5), (3, 5), (3, 6)]
    )
    assert (one["passed"], one["counts"]) == (True, three["counts"])
    assert one["simulated_cycles"] == three["simulated_cycles"] != other["simulated_cycles"]


def test_a_wrong_core_fails_with_its_job_saved(tmp_path, capsys):
    report = soak(capsys, "--config", "tiny", "--rtl", plant(tmp_path), "--threads", 1)
    (failure,) = report["failures"]
    assert "outputs differ" in failure
    assert load(re.search(r"--replay (\S+)", failure)[1]).job.shape[2] > 256
    assert report["jobs"] < 100


def test_an_error_that_goes_unreported_fails(capsys, monkeypatch):
    monkeypatch.setattr(Simulator, "inject_error", lambda *_, **__: None)
    assert "was not reported" in soak(capsys, "--config", "tiny", "--jobs", 200)["failures"][0]


def test_a_leak_fails(capsys, monkeypatch):
    leaked, explain = [], soaking.explain
    monkeypatch.setattr(soaking, "explain", lambda *job: leaked.append(b"x" * 2**20) or explain(*job))
    assert main(["soak", "--config", "tiny", "--jobs", "200"]) == 1
    assert "are allowed\nFAILED after 200 jobs" in capsys.readouterr().out
    leaked.clear()


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("checks", "runtime"), [("address,undefined", "libasan.so"), ("thread", "libtsan.so")]
)
def test_the_harness_is_clean_under_the_sanitizers(checks, runtime, tmp_path):
    tools = find_verilator()
    cflags = ["-g1", f"-fsanitize={checks}", "-fno-sanitize-recover=all"]
    library = build_library(get_config("tiny"), read_sources(), cflags=cflags)
    assert f"__{runtime[3:7]}_init".encode() in library.read_bytes()
    preload = run(
        [tools.cxx, f"-print-file-name={runtime}"], what="finding a sanitizer", env=tools.env
    ).strip()
    # Python is not instrumented, and frees little at exit. The soak itself looks for leaks.
    env = os.environ | {"LD_PRELOAD": preload, "ASAN_OPTIONS": "detect_leaks=0", "OPENBLAS_NUM_THREADS": "1"}
    # Verilator writes this global with no lock. Only a thread with no context reads it, and ours set theirs.
    (tmp_path / "known").write_text("race:Verilated::s_lastContextp\n")
    env["TSAN_OPTIONS"] = f"suppressions='{tmp_path / 'known'}'"
    done = subprocess.run([sys.executable, "-c", SANITIZED, library], env=env, capture_output=True, text=True)
    if "ThreadSanitizer: unexpected memory mapping" in done.stderr:
        pytest.skip("ThreadSanitizer cannot run under this kernel's address randomisation")
    assert (done.returncode, done.stdout, done.stderr) == (0, "300 []\n", "")
