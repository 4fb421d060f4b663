"""What commands print: on narrow and old terminals, with foreign text, and when they are cut short."""

import io
import json
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from q8mm.commands.main import COMMANDS, exit_status, main
from q8mm.commands.output import print_table
from q8mm.debug import check, soak
from q8mm.profile import projection
from support.gguf_files import write_model
from support.llama_shapes import write_llama


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "80", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)


def plain(text):
    return re.sub(r"\x1b\[\d*m", "", text)


@pytest.mark.parametrize("seed", range(20))
def test_no_number_is_split_or_lost_at_80_columns(terminal, capsys, seed):
    rng = random.Random(seed)
    figures = [f"figure\nnumber {index}" for index in range(rng.randrange(1, 17))]
    rows = [
        [
            "a label " * rng.randrange(1, 12),
            *(f"{rng.randrange(10 ** rng.randrange(1, 13)):,}" for _ in figures),
        ]
        for _ in range(3)
    ]
    print_table(["what", *figures], rows, right=figures, together=rng.choice((1, 2)))
    text = plain(capsys.readouterr().out)
    assert max(map(len, text.splitlines())) <= 80
    assert {cell for row in rows for cell in row[1:]} <= set(text.split())


def test_three_configurations_keep_their_numbers_whole(terminal, tmp_path, capsys):
    configs = [f"--config=tiny,read_latency={latency}" for latency in (1, 500, 2000)]
    arguments = ["profile", str(write_llama(tmp_path / "m.gguf")), "--prompt-tokens=64", *configs]
    assert main([*arguments, "--json"]) == 0
    cores = json.loads(capsys.readouterr().out)["cores"]
    assert main(arguments) == 0
    tables = plain(capsys.readouterr().out).partition("Assumptions")[0]
    assert max(map(len, tables.splitlines())) <= 80
    loads = [load for core in cores for phase in core["phases"].values() for load in phase["kinds"].values()]
    assert {f"{load['cycles']:,}" for load in loads} <= set(tables.split())


@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_any_terminal_takes_the_help_and_the_tables(encoding, monkeypatch):
    screen = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", screen)
    for command in COMMANDS:
        with pytest.raises(SystemExit, match="0"):
            main([command, "--help"])
    exit_status("q8mm", lambda: print_table(["−1…", "n"], [["模", 1]], right=["n"]) or 0)
    *_, heading, _, row = screen.buffer.getvalue().decode(encoding).splitlines()
    assert (heading.split()[0], row.split()[0], len(heading)) == ("-1...", r"\u6a21", len(row))


def test_a_name_cannot_forge_a_line(tmp_path, capsys):
    forged = "x\nPASSED: no bit differs\r\x1b[2J\x85\u2028"
    model = write_model(tmp_path / forged, **{forged: np.ones(2, np.float32)})
    assert main(["check", str(model), "--config=tiny"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert all(line.isprintable() and not line.lstrip().startswith("PASSED") for line in lines)


def test_an_error_cannot_steer_the_terminal(capsys):
    assert main(["check", "\x1b[2J.gguf"]) == 1
    assert r"\x1b[2J.gguf" in capsys.readouterr().err


def test_results_are_printed_though_their_file_cannot_be_written(tmp_path, capsys):
    model = write_llama(tmp_path / "m.gguf")
    assert main(["profile", str(model), "--config=tiny", "--prompt-tokens=2", "--html=/dev/full"]) == 1
    printed = capsys.readouterr()
    assert "Decode of 1 token" in printed.out
    assert "cannot write /dev/full: No space left" in printed.err


@pytest.mark.parametrize(
    ("module", "function", "command", "wanted"),
    [
        (
            projection,
            "open_device",
            "profile m.gguf --prompt-tokens 2 --config tiny,read_latency=9",
            "read_latency=9",
        ),
        (check, "_verdict", "check m.gguf --workers 1", "STOPPED: no bit differs in 1 matrices"),
        (soak, "random_start", "soak --threads 1", "STOPPED: no bit differs in"),
    ],
)
def test_what_is_finished_is_printed_at_ctrl_c(
    tmp_path, monkeypatch, capsys, module, function, command, wanted
):
    monkeypatch.chdir(tmp_path)
    write_llama(tmp_path / "m.gguf")
    real, calls = getattr(module, function), []

    def interrupted(*arguments, **options):
        calls.append(1)
        if len(calls) > 1:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    monkeypatch.setattr(module, function, interrupted)
    assert main([*command.split(), "--config", "tiny"]) == 128 + signal.SIGINT
    assert wanted in capsys.readouterr().out


@pytest.mark.parametrize("cache", ["~nobody-at-all/cache", "/proc/cache", "/dev/null/cache", "/" + "x" * 300])
def test_an_unusable_cache_is_named(cache, monkeypatch, capsys):
    monkeypatch.setenv("Q8MM_CACHE", cache)
    for command in (["soak", "--config=tiny"], ["doctor"]):
        assert main(command) == 1
        assert "Q8MM_CACHE" in "".join(capsys.readouterr())


def test_make_names_the_pythons_that_it_takes(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -c "import sys; sys.version_info = (3, 15, 0); $2"\n'
    )
    python.chmod(0o755)
    (tmp_path / "pyproject.toml").touch()
    makefile = Path(__file__).parents[2] / "Makefile"
    done = subprocess.run(
        ["make", "-f", makefile, "test", f"PYTHON={python}"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode
    assert done.stderr.startswith("q8mm's tests need a Python from 3.11 to 3.14")
    assert not (tmp_path / ".venv").exists()
