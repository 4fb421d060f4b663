"""File lists, and the hash that names the RTL."""

import shutil

import pytest

from q8mm import BuildError
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources, shipped_rtl

TOP = "module q8_0_matmul #(parameter Rows = 1 /* , Cols = 2 */) (input clk_i);\nlocalparam TileM = 1;\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / "a.f"


def test_a_list_in_every_usual_form(tmp_path, monkeypatch):
    monkeypatch.setenv("IP", str(tmp_path / "ip"))
    listing = (
        '\ufeff// a\r\n# b\n/* c\nd */ +incdir+inc +define+A=1+B -DC\n-f sub/b.f\n"a b.sv" // e\n${IP}/c.sv'
    )
    files = {
        "a.f": listing,
        "sub/b.f": "b.sv",
        "sub/b.sv": '`include "one.svh"',
        "a b.sv": TOP,
        "ip/c.sv": "",
    }
    files |= {"inc/one.svh": '`include "two.svh"\n`include "absent.svh"', "inc/two.svh": '`include "one.svh"'}
    sources = read_sources(write(tmp_path, files))
    assert sources.arguments() == ["-Iinc", "-DA=1", "-DB", "-DC", "sub/b.sv", "a b.sv", "ip/c.sv"]
    assert set(sources.contents) == {name for name in files if not name.endswith(".f")}
    assert sources.parameters(get_config("tiny")) == {"Rows": 2}


def test_the_hash_follows_the_content_and_not_the_place(tmp_path, monkeypatch):
    ours = read_sources().hash
    copy = shutil.copytree(shipped_rtl(), tmp_path / "a b")
    monkeypatch.setenv("Q8MM_RTL", str(copy / "q8mm.f"))
    assert (read_sources().root, read_sources().hash) == (copy, ours)
    hashes = {ours}
    for name, line in ("include/q8mm_assert.svh", "//"), ("q8mm_pkg.sv", "//"), ("q8mm.f", "+define+A"):
        with (copy / name).open("a") as file:
            print(line, file=file)
        hashes.add(read_sources().hash)
    assert len(hashes) == 4
    assert read_sources(shipped_rtl() / "q8mm.f").hash == ours


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("", "lists no RTL file"),
        ("gone.sv", "gone.sv"),
        ("-f a.f", "includes itself"),
        ("-y lib", "-y is not supported"),
        ('"open.sv', "No closing quotation"),
        ("other.sv", "holds the module q8_0_matmul"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(tmp_path, listing, message):
    with pytest.raises(BuildError, match=message):
        read_sources(write(tmp_path, {"a.f": listing, "other.sv": ""})).parameters(get_config("tiny"))


def test_rtl_in_place_of_a_list_is_refused():
    with pytest.raises(BuildError, match="name a file list"):
        read_sources(shipped_rtl() / "q8_0_matmul.sv")
