"""What holds for the options of every command."""

import pytest

from q8mm.commands.main import main
from support.gguf_files import write_model
from support.llama_shapes import write_llama


@pytest.mark.parametrize(
    "arguments",
    [
        "bench --clock-mhz 100 --calibrate m.gguf",
        "bench --plot m.png",
        "profile m.gguf --html m.gguf",
        "timeline 1x1x32 -o m.png",
        "trace 1x1x32 -o m.fst",
    ],
)
def test_no_output_replaces_a_model(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("Q8MM_CACHE", "/dev/null/cache")  # So any work would fail in another way.
    content = write_llama(tmp_path / "m.gguf").read_bytes()
    victim = tmp_path / arguments.split()[-1]
    victim.write_bytes(content)
    assert main(arguments.split()) == 1
    assert f"{victim.name} exists and is not" in capsys.readouterr().err
    assert victim.read_bytes() == content


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check m.gguf --rows 0", "--rows: must be from 1"),
        ("check m.gguf --seed -1", "--seed: must be at least 0"),
        ("check m.gguf --max-failures 0", "--max-failures: must be at least 1"),
        ("profile m.gguf --workers 0", "--workers: must be at least 1"),
        ("soak --jobs 0", "--jobs: must be at least 1"),
        ("soak --threads 2000", "--threads: must be from 1 to 1024"),
        ("soak --seed x", "--seed: invalid number"),
    ],
)
def test_a_number_out_of_range_is_named(capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "arguments",
    [
        "bench --clock-mhz 1 --calibrate c.json --model m.gguf",
        "bench --clock-mhz 1 --calibrate c.json --tolerance 0",
        "bench speed --launch-us 0",
        "bench build --max-size 64",
        "synth --quick --seed 0",
        "synth --clock-mhz 50",
    ],
)
def test_an_option_that_would_be_ignored_is_an_error(capsys, arguments):
    assert main(arguments.split()) == 1
    unused = [word for word in arguments.split() if word.startswith("--")][-1]
    assert f"{unused} would have no effect" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["netlist.v", "netlist.f"])
def test_a_netlist_replaces_no_file_of_the_user(tmp_path, capsys, name):
    (tmp_path / name).write_text("module mine; endmodule")
    assert main(["synth", "--netlist", str(tmp_path)]) == 1
    assert f"{name} exists and is not" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["module mine; endmodule"]


@pytest.mark.parametrize(
    "command",
    [
        "check m.gguf",
        "profile llama.gguf --prompt-tokens 2",
        "soak --jobs 50",
        "timeline 8x8x256 -o t.png",
        "bench utilization queue fused --max-size 256",
    ],
)
def test_every_comparison_takes_a_reference_and_a_tolerance(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    write_model(tmp_path / "m.gguf", w=("q8_0", (64, 256)))
    write_llama(tmp_path / "llama.gguf")
    arguments = [*command.split(), "--config", "tiny", "--reference", "exact"]
    assert main(arguments) == 1
    text = "".join(capsys.readouterr())
    assert "differ from the exact sum" in text
    assert "This looks like rounding alone" in text
    assert "--replay" not in text or "--reference exact --shrink" in text
    assert main([*arguments, "--tolerance", "1e-5"]) == 0
