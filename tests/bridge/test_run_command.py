"""`q8mm run` on small graphs: operands, the report, pass-through, and what happens when a side fails."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from q8mm import Device
from q8mm.bridge.headers import find_headers
from q8mm.bridge.launch import launch
from q8mm.bridge.offload import Offloader, Options
from q8mm.debug import saved
from q8mm.tools import conda
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator
from support.bridge import RUN, bridged, program, stock

TINY = "--config tiny --backend rtl"
TAKEN = ["plain", "vector", "broadcast", "permuted", "strided", "quantised", "wide"]
DECLINED = {
    "empty": "empty",
    "q4_0": "the core lacks q4_0",
    "q4_K": "the core lacks q4_K",
    "f16": "the core lacks f16",
    "experts": "the core lacks MUL_MAT_ID",
}
RUNS = 2  # Of each graph.


@pytest.fixture(scope="module")
def graphs():
    return program("graphs.c")


@pytest.fixture
def start():
    """Starts `q8mm run`, and returns once the program has said that it is ready."""
    started = []

    def start(command):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([*RUN, *TINY.split(), "--", *command], text=True, **pipes))
        assert started[-1].stdout.readline() == "ready\n"
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize(("environment", "version"), [("llama", "0.12.0"), ("whisper", "0.9.5")])
def test_every_kind_of_operand_gives_ggmls_bits(environment, version):
    command = [program("graphs.c", environment), *TAKEN, "fork", *DECLINED]
    outcome = bridged(TINY, command)
    assert outcome.stdout == stock(command)
    assert len(set(outcome.stdout.split())) >= RUNS * len(TAKEN)  # The second run's operands were new.
    assert outcome.report["ggml_versions"] == [version]
    assert outcome.report["rtl_ops"] == RUNS * len(TAKEN)
    assert outcome.declined == dict.fromkeys(DECLINED.values(), RUNS)


def test_the_report_and_the_captured_jobs_agree_with_the_device(graphs, tmp_path):
    folder = tmp_path / "new folder"
    options = [*TINY.split(), "--verify", "--capture", folder]
    outcome = bridged(options, [graphs, "plain", "broadcast"])
    report = outcome.report
    jobs = [saved.load(path).job for path in sorted(folder.iterdir())]
    assert [job.shape for job in jobs] == RUNS * [(5, 37, 96)] + RUNS * 6 * [(18, 7, 64)]
    with Device("tiny") as device:
        cycles = [device.run(job.w, job.x).cycles for job in jobs]
    assert (report["config"], report["rtl_hash"]) == ("tiny", device.rtl_hash)
    assert (report["rtl_ops"], report["verified_ops"]) == (2 * RUNS, 2 * RUNS)
    assert (report["rtl_macs"], report["cycles"]) == (sum(job.macs for job in jobs), sum(cycles))
    by_shape = {shape["n"]: (shape["jobs"], shape["cycles"]) for shape in report["shapes"]}
    assert by_shape == {37: (RUNS, sum(cycles[:RUNS])), 7: (RUNS * 6, sum(cycles[RUNS:]))}
    assert f"{sum(cycles):,} cycles" in outcome.stderr
    assert "already holds saved jobs" in bridged(options, [graphs, "plain"], status=1).stderr


def test_auto_goes_by_the_policy(graphs):
    outcome = bridged("--config tiny --min-macs 3000", [graphs, "plain", "vector", "quantised"])
    assert outcome.report["rtl_ops"] == RUNS
    assert outcome.declined == {"M < 2": RUNS, "below the threshold": RUNS}


def test_a_run_that_offloads_nothing_says_so(graphs):
    outcome = bridged("--backend cpu", [graphs, "plain"])
    assert outcome.report["declined"] == {"backend=cpu": {"ops": RUNS, "macs": RUNS * 5 * 37 * 96}}
    assert "nothing ran on the RTL" in outcome.stderr


def test_several_processes_behind_a_wrapper_that_closes_descriptors(graphs):
    script = "import subprocess, sys; [p.wait() for p in [subprocess.Popen(sys.argv[1:]) for _ in range(3)]]"
    outcome = bridged(TINY, [sys.executable, "-c", script, graphs, "broadcast"])
    assert outcome.stdout == 3 * stock([graphs, "broadcast"])
    assert outcome.report["rtl_ops"] == 3 * RUNS


def test_a_binding_that_opens_ggml_privately():
    library = conda.environment("llama") / "lib/libggml.so"
    script = "import ctypes, sys; sys.exit(not ctypes.CDLL(sys.argv[1]).ggml_backend_dev_by_name(b'Q8MM'))"
    outcome = bridged("--backend cpu", [sys.executable, "-c", script, library])
    assert outcome.report["ggml_versions"] == ["0.12.0"]


def test_weights_that_the_core_takes_are_not_repacked(tmp_path):
    for name, text in find_headers("0.12.0").items():
        (tmp_path / name).write_bytes(text)
    shutil.copy(Path(__file__).parent / "programs/repack.c", tmp_path)
    command = [program(tmp_path / "repack.c")]
    assert stock(command).split() == [b"repacked", b"repacked"]
    assert bridged(TINY, command).stdout.split() == [b"kept", b"repacked"]


def test_streams_arguments_and_exit_code_pass_through():
    script = 'cat; printf "%s|" "$@"; echo noise >&2; exit 7'
    command = ["sh", "-c", script, "sh", "a b", "--", "--help", "$HOME"]
    outcome = bridged("--backend cpu", command, input=b"\xff\0in", status=7)
    assert outcome.stdout == b"\xff\0ina b|--|--help|$HOME|"
    assert outcome.stderr.startswith("noise\n")
    assert "never asked a shared ggml library" in outcome.stderr


def test_a_signal_reaches_the_program_once(graphs, start):
    process = start([graphs, "interrupts"])
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 10 + 1


def test_ctrl_c_reaches_the_program_once(graphs):
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", login, *RUN, "--backend", "cpu", "--", graphs, "interrupts"]
    with os.fdopen(ours, "r+b", buffering=0) as terminal, subprocess.Popen(command, stdin=theirs) as process:
        os.close(theirs)
        while b"ready" not in terminal.readline():
            pass
        terminal.write(b"\x03")
        assert process.wait(60) == 10 + 1


def test_the_programs_death_ends_a_job_of_hours(graphs, start):
    process = start([graphs, "endless"])
    time.sleep(1.5)  # For the job to start.
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM
    assert "the program was ended by signal 15" in process.stderr.read()


@pytest.mark.parametrize("case", ["wait", "endless"])
def test_our_death_ends_the_program(graphs, start, case):
    process = start([graphs, case])
    process.kill()
    assert "the bridge has closed" in process.stderr.read()  # The pipe ends only with the program.


def test_a_wrong_result_ends_the_run_and_is_saved(graphs, tmp_path, monkeypatch):
    class Faulty(Device):
        def run(self, *args, **options):
            result = super().run(*args, **options)
            result.output.view("u4")[3, 2] ^= 1
            return result

    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path))
    with Faulty("tiny") as device:
        report = launch([str(graphs), "plain"], Offloader(device, Options("rtl", verify=True)))
    (path,) = tmp_path.iterdir()
    assert saved.load(path).job.shape == (5, 37, 96)
    assert "row 3, column 2" in report.error
    assert f"--replay {path}" in report.error
    assert report.exit_code != 0
    assert report.rtl_ops == 0


def test_an_unknown_ggml_is_refused(tmp_path):
    (tmp_path / "other.c").write_text(
        '#include <ggml-backend.h>\nconst char *ggml_version(void) { return "0.1.2"; }\n'
        "int main(void) { ggml_backend_dev_count(); }\n"
    )
    outcome = bridged("--backend cpu", [program(tmp_path / "other.c", "llama", "-rdynamic")], status=1)
    assert "the program has ggml 0.1.2" in outcome.stderr
    assert "--ggml-source" in outcome.report["error"]


@pytest.mark.parametrize(
    ("headers", "stated", "complaint"),
    [
        ("0.12.0", "0.12.0", None),
        ("0.12.0", "0.11.1", "holds ggml 0.11.1"),
        ("0.9.5", "0.12.0", "do not fit"),
    ],
)
def test_the_users_own_source(graphs, tmp_path, headers, stated, complaint):
    ggml = tmp_path / "llama cpp" / "ggml"
    for name, text in find_headers(headers).items():
        folder = ggml / ("src" if "impl" in name else "include")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)
    numbers = zip(("MAJOR", "MINOR", "PATCH"), stated.split("."), strict=True)
    (ggml / "CMakeLists.txt").write_text("".join(f"set(GGML_VERSION_{p} {n})\n" for p, n in numbers))
    options = [*TINY.split(), "--ggml-source", ggml.parent]
    report = bridged(options, [graphs, "plain"], status=1 if complaint else 0).report
    assert report["rtl_ops"] == (0 if complaint else RUNS)
    assert complaint in report["error"] if complaint else report["error"] is None


@pytest.mark.parametrize(
    ("options", "command", "complaint"),
    [
        ("", [], "name the program"),
        ("", ["no-such-program"], "cannot run no-such-program"),
        ("--ggml-source .", ["touch", "ran"], "is not ggml's source"),
        ("--report no/folder.json", ["touch", "ran"], "no/folder.json"),
        ("--min-macs -1", ["touch", "ran"], "negative"),
    ],
)
def test_bad_arguments_are_refused_before_the_program_starts(tmp_path, options, command, complaint):
    assert complaint in bridged(f"--backend cpu {options}", command, status=1, cwd=tmp_path).stderr
    assert not (tmp_path / "ran").exists()


def test_the_plug_in_is_clean_under_the_sanitizers(graphs, capfd):
    tools = find_verilator()
    runtime = run([tools.cxx, "-print-file-name=libasan.so"], what="finding ASan", env=tools.env).strip()
    # The program is not instrumented, and leaks are looked for by tracing, which containers forbid.
    env = os.environ | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}
    cflags = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    cflags += ["-Wall", "-Wextra", "-Wno-unused-parameter", "-Werror"]
    command = [str(graphs), *TAKEN, "fork", *DECLINED]
    with Device("tiny") as device:
        report = launch(command, Offloader(device, Options("rtl")), env=env, cflags=cflags)
    output = capfd.readouterr()
    assert (report.error, report.exit_code) == (None, 0), output.err
    assert report.rtl_ops == RUNS * len(TAKEN)
    assert output.out.encode() == stock(command)
