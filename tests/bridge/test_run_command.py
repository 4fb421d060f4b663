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

import q8mm
from q8mm import Device
from q8mm.bridge.headers import Ggml, find_headers
from q8mm.bridge.launch import launch
from q8mm.bridge.offload import Offloader, Settings
from q8mm.debug import saved
from q8mm.reference import GGML
from q8mm.simulator.config import WEIGHT_FORMATS
from q8mm.tools import conda
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator
from support import arithmetic
from support.bridge import EXAMPLE_UNIT, RUN, bridged, program, stock

TINY = "--config tiny --backend rtl"
TAKEN = ["plain", "vector", "broadcast", "permuted", "strided", "quantised", "wide"]
TAKEN += ["experts", "experts_of_one_row", "experts_of_two_rows", "experts_of_one_token"]
DECLINED = {
    "empty": "empty",
    "q4_0": "the core lacks q4_0",
    "q4_K": "the core lacks q4_K",
    "q2_K": "the core lacks q2_K",
    "f16": "the core lacks f16",
}
ARITHMETIC = Path(arithmetic.__file__)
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


def test_neighbouring_matmuls_run_side_by_side_with_the_same_bits_and_cycles(graphs):
    command, sizes = [str(graphs), "neighbours"], []

    class Counting(Offloader):
        def compute(self, messages, memory):
            sizes.append(len(messages))
            return super().compute(messages, memory)

    with q8mm.Device("tiny") as device:
        alone = launch(command, Counting(device, Settings("rtl")), output=subprocess.DEVNULL)
    assert sizes == [4, 2, 1, 1] * RUNS
    outcome = bridged(TINY, command)
    assert (outcome.stdout, outcome.report["cycles"]) == (stock(command), alone.cycles)


def test_the_report_and_the_captured_jobs_agree_with_the_device(graphs, tmp_path):
    folder = tmp_path / "new folder"
    options = [*TINY.split(), "--verify", "--capture", folder]
    outcome = bridged(options, [graphs, "plain", "broadcast"])
    report = outcome.report
    jobs = [saved.load(path).job for path in sorted(folder.iterdir())]
    assert [job.shape for job in jobs] == RUNS * [(5, 37, 96)] + RUNS * 6 * [(18, 7, 64)]
    with Device("tiny") as device:
        ops = [[job] for job in jobs[:RUNS]] + [jobs[RUNS : RUNS + 6], jobs[RUNS + 6 :]]
        cycles = [device.run_many((job.w, job.x) for job in op).cycles for op in ops]
    assert (report["config"], report["rtl_hash"]) == ("tiny", device.rtl_hash)
    assert (report["rtl_ops"], report["verified_ops"]) == (2 * RUNS, 2 * RUNS)
    assert (report["rtl_macs"], report["cycles"]) == (sum(job.macs for job in jobs), sum(cycles))
    by_shape = {shape["n"]: (shape["jobs"], shape["cycles"]) for shape in report["shapes"]}
    assert by_shape == {37: (RUNS, sum(cycles[:RUNS])), 7: (RUNS * 6, sum(cycles[RUNS:]))}
    assert f"{sum(cycles):,} cycles" in outcome.stderr
    assert "already holds saved jobs" in bridged(options, [graphs, "plain"], status=1).stderr


@pytest.mark.parametrize("backend", ["rtl", "function"])
def test_every_format_gives_ggmls_bits_in_both_ops(graphs, backend):
    command = [graphs, *(f"{op}:{format}" for format in WEIGHT_FORMATS for op in ("dense", "mixed"))]
    options = {"rtl": "--config small --backend rtl", "function": f"--backend {ARITHMETIC}:golden"}
    outcome = bridged(options[backend], command)
    assert outcome.stdout == stock(command)
    assert outcome.report[f"{backend}_ops"] == 2 * RUNS * len(WEIGHT_FORMATS)
    assert outcome.report["cpu_ops"] == 0


def test_a_mixture_is_one_job_for_each_expert_in_use(graphs, tmp_path):
    report = bridged([*TINY.split(), "--capture", tmp_path], [graphs, "experts"]).report
    jobs = [saved.load(path).job for path in tmp_path.iterdir()]
    assert sum(len(job.x) for job in jobs) == RUNS * 2 * 7
    assert len({job.w.tobytes() for job in jobs}) == len(jobs) <= RUNS * 5
    assert [(shape["op"], shape["jobs"]) for shape in report["shapes"]] == [("MUL_MAT_ID", len(jobs))]


def test_a_function_takes_the_place_of_the_rtl_and_gets_none_of_its_credit(graphs):
    command = [graphs, "plain", "experts"]
    backend = f"--backend {ARITHMETIC}:truncating"
    outcome = bridged(f"{backend} --reference exact --tolerance 1e-5", command)
    report = outcome.report
    assert outcome.stdout != stock(command)
    assert (report["function_ops"], report["verified_ops"]) == (2 * RUNS, 2 * RUNS)
    assert (report["rtl_ops"], report["rtl_macs"], report["cycles"], report["config"]) == (0, 0, 0, None)
    assert "1e-05 of the exact sum" in outcome.stderr
    assert "rounding alone" in bridged(f"{backend} --verify", command, status=1).report["error"]
    assert "ZeroDivisionError" in bridged(f"--backend {ARITHMETIC}:broken", command, status=1).stderr


def test_the_rtl_is_held_to_the_reference_and_the_tolerance(graphs):
    error = bridged(f"{TINY} --reference exact", [graphs, "wide"], status=1).report["error"]
    assert "--reference exact" in error.splitlines()[-1]  # The replay fails for the same reason.
    report = bridged(f"{TINY} --reference exact --tolerance 1e-5", [graphs, "wide"]).report
    assert report["verified_ops"] == report["rtl_ops"] == RUNS


def test_a_bare_unit_takes_the_ops_of_its_format(graphs):
    command = [graphs, *TAKEN, "q4_0"]
    outcome = bridged(["--backend", "rtl", "--verify", "--rtl", EXAMPLE_UNIT / "unit.f"], command)
    assert outcome.stdout == stock(command)
    assert outcome.report["verified_ops"] == outcome.report["rtl_ops"] == RUNS * len(TAKEN)
    assert outcome.declined == {"the core lacks q4_0": RUNS}


def test_auto_goes_by_the_policy(graphs):
    outcome = bridged("--config tiny --min-macs 3000", [graphs, "plain", "vector", "quantised"])
    assert outcome.report["rtl_ops"] == RUNS
    assert outcome.declined == {"M < 2": RUNS, "below the threshold": RUNS}


def test_a_run_that_offloads_nothing_says_so(graphs):
    outcome = bridged("--backend cpu", [graphs, "plain"])
    assert outcome.report["declined"] == {"backend=cpu": {"ops": RUNS, "macs": RUNS * 5 * 37 * 96}}
    assert "nothing ran on the RTL" in outcome.stderr


@pytest.mark.parametrize(("case", "would_help"), [("plain", True), ("vector", True), ("q4_0", False)])
def test_the_report_names_the_option_if_only_the_policy_stood_in_the_way(graphs, case, would_help):
    outcome = bridged("--config tiny", [graphs, case])
    assert outcome.report["advice"] in outcome.stderr
    assert ("--backend rtl" in outcome.report["advice"]) == would_help


def test_the_report_replaces_nothing_but_a_report(tmp_path):
    def attempt(name):
        command = [*RUN, "--backend", "cpu", "--report", name, "--", "touch", "ran"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for content in ("GGUF", '{"command": "a file of the user\'s"}'):
        (tmp_path / "model.gguf").write_text(content)
        assert "model.gguf exists" in attempt("model.gguf").stderr
        assert (tmp_path / "model.gguf").read_text() == content
    assert not (tmp_path / "ran").exists()
    assert [attempt("report.json").returncode for _ in range(2)] == [0, 0]
    full = attempt("/dev/full")
    assert full.returncode == 1
    assert "nothing ran on the RTL" in full.stderr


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
    for name, text in find_headers(Ggml("0.12.0")).items():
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
        def run_many(self, *args, **options):
            result = super().run_many(*args, **options)
            result.output[0].view("u4")[3, 2] ^= 1
            return result

    monkeypatch.setenv("Q8MM_FAILURES", str(tmp_path))
    with Faulty("tiny") as device:
        report = launch([str(graphs), "plain"], Offloader(device, Settings("rtl", reference=GGML)))
    (path,) = tmp_path.iterdir()
    assert saved.load(path).job.shape == (5, 37, 96)
    assert "row 3, column 2" in report.error
    assert f"--replay {path}" in report.error
    assert report.exit_code != 0
    assert report.rtl_ops == 0


@pytest.mark.parametrize(
    ("options", "command", "complaint"),
    [
        ("", [], "name the program"),
        ("", ["no-such-program"], "cannot run no-such-program"),
        ("--ggml-source .", ["touch", "ran"], "is not ggml's source"),
        ("--report .", ["touch", "ran"], "is not a report"),
        ("--min-macs 1", ["touch", "ran"], "--min-macs would have no effect"),
        ("--verify", ["touch", "ran"], "--verify would have no effect"),
        ("--backend exact --config tiny", ["touch", "ran"], "--config would have no effect"),
        ("--backend RTL2", ["touch", "ran"], "backend must be one of auto"),
        ("--backend Missing.py:f", ["touch", "ran"], "Missing.py"),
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
        report = launch(command, Offloader(device, Settings("rtl")), env=env, cflags=cflags)
    output = capfd.readouterr()
    assert (report.error, report.exit_code) == (None, 0), output.err
    assert report.rtl_ops == RUNS * len(TAKEN)
    assert output.out.encode() == stock(command)
