"""`q8mm doctor`, and the frame and printing that all subcommands share."""

import json
import os
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest

from q8mm.commands import doctor, output
from q8mm.commands.main import COMMANDS, main
from q8mm.errors import RtlError
from q8mm.tools import conda
from q8mm.tools.progress import progress


@pytest.fixture(autouse=True)
def pinned(monkeypatch):
    monkeypatch.delenv("Q8MM_VERILATOR", raising=False)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def examine(capsys, *options):
    status = main(["doctor", "--json", *options])
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] == (status == 0)
    return status, {finding["name"]: finding for finding in report["findings"]}


def test_fresh_machine_is_healthy_and_left_alone(empty_cache, capsys):
    status, found = examine(capsys)
    assert status == 0
    assert [found[name]["status"] for name in ("verilator", "extra tb", "libpython")] == [
        "absent",
        "ok",
        "ok",
    ]
    assert not empty_cache.exists()
    assert main(["doctor"]) == 0
    assert "q8mm doctor --install verilator" in capsys.readouterr().out


def test_install_gives_a_verilator_and_a_compiler_that_run(capsys):
    _, found = examine(capsys, "--install")
    assert (found["verilator"]["status"], found["compiler"]["status"]) == ("ok", "ok")
    assert "16.2" in found["compiler"]["detail"]


@pytest.mark.parametrize(
    ("part", "remedy", "damage"),
    [
        ("llama", "--install llama", lambda cache, patch: conda.location("llama").mkdir(parents=True)),
        ("cache", "Q8MM_CACHE", lambda cache, patch: cache.touch()),
        ("verilator", "Q8MM_VERILATOR", lambda cache, patch: patch.setenv("Q8MM_VERILATOR", str(cache))),
        (
            "libpython",
            "--enable-shared",
            lambda cache, patch: patch.setattr("find_libpython.find_libpython", str),
        ),
    ],
)
def test_what_is_broken_fails_with_its_remedy(empty_cache, monkeypatch, capsys, part, remedy, damage):
    damage(empty_cache, monkeypatch)
    status, found = examine(capsys)
    assert (status, found[part]["status"]) == (1, "broken")
    assert remedy in found[part]["remedy"]


def test_missing_extra_gets_its_pip_command(empty_cache, monkeypatch, capsys):
    needs = ["numpy", "not-there==1; extra == 'tb'", "pytest<1; extra == 'tb'", "rich; extra == 'tb'"]
    monkeypatch.setattr(metadata, "requires", lambda name: needs)
    assert examine(capsys)[1]["extra tb"]["remedy"].endswith("pip install not-there==1 'pytest<1'")


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (RtlError("hung"), 1, "q8mm: error: hung\n"),
        (ValueError("K is 48"), 1, "q8mm: error: K is 48\n"),
        (OSError("no file"), 1, "q8mm: error: no file\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_failure_ends_as_one_line(monkeypatch, capsys, failure, status, message):
    def fail(args):
        raise failure

    monkeypatch.setattr(doctor, "run", fail)
    assert main(["doctor"]) == status
    assert capsys.readouterr().err == message


@pytest.mark.parametrize("argv", [[], ["typo"], ["doctor", "--install", "typo"]])
def test_bad_usage_lists_the_choices(capsys, argv):
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    assert "doctor" in capsys.readouterr().err


def test_version_imports_no_subcommand():
    done = subprocess.run([sys.executable, "-v", "-m", "q8mm", "--version"], capture_output=True, text=True)
    assert done.stdout == f"q8mm {metadata.version('q8mm')}\n"
    assert [name for name in ("main", *COMMANDS) if f"'q8mm.commands.{name}'" in done.stderr] == ["main"]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_reader_that_leaves_causes_no_complaint(empty_cache, options):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "q8mm", "doctor", *options], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert done.returncode != 0
    assert done.stderr == b""


def test_piped_table_keeps_cells_whole_and_as_text(capsys):
    name = "[bold]blk[/bold] :smile: [/x] " + "long " * 100 + "end"
    output.print_table(["[b]Name", "N"], [(name, 1), ("\x1b[2J", 2)], title="[red]", right=["N"])
    out = capsys.readouterr().out
    assert all(text in out for text in (name, "[b]Name", "[red]", r"\x1b[2J"))


def test_json_takes_dataclasses_paths_and_numpy_values(capsys, tmp_path):
    output.print_json([doctor.Finding("a", "ok", "b"), tmp_path, np.int64(3), np.arange(2)])
    finding = {"name": "a", "status": "ok", "detail": "b", "remedy": ""}
    assert json.loads(capsys.readouterr().out) == [finding, str(tmp_path), 3, [0, 1]]


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal_and_never_on_stdout(monkeypatch, capsys, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    with progress("[/x] model", 2) as advance:
        advance(2)
        print("result")
    out, err = capsys.readouterr()
    assert out == "result\n"
    assert ("[/x] model" in err) == terminal
