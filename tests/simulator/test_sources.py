"""File lists as people write them, and the hash that names the RTL."""

import os
import shutil
import subprocess

import pytest

from q8mm import BuildError
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm.tools.verilator import find_verilator

TINY = get_config("tiny")


def top(body="", header=""):
    return f"module q8_0_matmul {header} (input clk_i);\n{body}\nendmodule\n"


def module(name):
    return f"module {name}; endmodule\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / next(iter(files))


def read(folder, files):
    """The sources, once Verilator has accepted a copy of them with no list and nothing else in reach."""
    sources, verilator = read_sources(write(folder, files)), find_verilator()
    sources.copy_to(copy := folder.with_name(f"{folder.name}-copy"))
    command = [verilator.executable, "--lint-only", "-Wno-lint", "--top-module", sources.top.name]
    command += ["--relative-includes", *sources.options, *sources.arguments()]
    subprocess.run(command, cwd=copy, env=verilator.env, check=True)
    return sources


def test_comments_quotes_variables_and_lists_in_lists(tmp_path, monkeypatch):
    monkeypatch.setenv("IP", str(tmp_path / "it's+ip"))
    files = {
        "a.f": "\ufeff// verilator -f a.f\r\n# b\n/* c\nd */ +incdir+inc+absent "
        "+define+A=1+B -DC -DD='1 + 2'\n"
        "-f sub/b.f # f\n\"a b.sv\" // e\n${IP}/c.sv 'd e.sv' f\\ g.sv",
        "sub/b.f": "b.sv -f deeper/c.f",
        "sub/deeper/c.f": "../../h.sv",
        "sub/b.sv": '`include "one.svh"\n`include "beside.svh"',
        "a b.sv": top(),
        "inc/one.svh": '`include "two.svh"\n`ifdef NEVER\n`include "absent.svh"\n`endif',
    }
    files |= dict.fromkeys(("it's+ip/c.sv", "d e.sv", "f g.sv", "h.sv", "inc/two.svh", "sub/beside.svh"), "")
    sources = read(tmp_path, files)
    assert sources.arguments() == [
        *("-Iinc", "-DA=1", "-DB", "-DC", "-DD=1 + 2"),
        *("sub/b.sv", "h.sv", "a b.sv", "it's+ip/c.sv", "d e.sv", "f g.sv"),
    ]
    assert set(sources.contents) == {name for name in files if not name.endswith(".f")}


def test_libraries_and_verilators_own_options(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOT", str(tmp_path))
    files = {
        "a.f": "-sv -Wno-WIDTH -Wall --top-module bench --binary -j 2 --trace -CFLAGS -O2 main.cpp\n"
        "waivers.vlt +libext+.vlib+.sv -y $(ROOT)/lib -v $ROOT/cells.v $(ROOT)/top.sv",
        "top.sv": top("leaf a(); cell1 b();"),
        "lib/leaf.vlib": module("leaf"),
        "cells.v": module("cell1") + module("cell2"),
        "waivers.vlt": "`verilator_config\n",
    }
    sources = read(tmp_path, files | {"lib/unused.sv": "not Verilog", "main.cpp": ""})
    assert set(sources.contents) == files.keys() - {"a.f"}
    assert sources.files == ("top.sv",)


@pytest.mark.parametrize("listing", ["lists/a.f", "lists/outer.f"])
def test_paths_from_the_working_folder(tmp_path, monkeypatch, listing):
    monkeypatch.chdir(tmp_path)
    files = {"lists/a.f": "+incdir+inc -y lib src/top.sv", "lists/outer.f": "-f lists/a.f"}
    files |= {
        "src/top.sv": top('`include "body.svh"'),
        "inc/body.svh": "leaf a();",
        "lib/leaf.v": module("leaf"),
    }
    sources = read(tmp_path, {listing: ""} | files)
    assert set(sources.contents) == {"src/top.sv", "inc/body.svh", "lib/leaf.v"}


@pytest.mark.parametrize("include", ["src/body.svh", "project/src/body.svh"])
def test_includes_from_the_lists_folder_or_the_working_folder(tmp_path, monkeypatch, include):
    monkeypatch.chdir(tmp_path)
    files = {"project/a.f": "src/top.sv", "project/src/top.sv": top(f'`include "{include}"')}
    assert include in read(tmp_path, files | {"project/src/body.svh": ""}).contents


def test_any_letters_in_names_and_strings_and_any_depth_of_logic(tmp_path):
    chain = "".join(f"if (n == {number}) n <= {number + 1}; else " for number in range(700))
    body = f'int n; always @(posedge clk_i) {chain} $display("µs \\"\\\\ \\001 %0d%%", n);\n`include "ü.svh"'
    files = {"größe 100%/a.f": "-y . ./é.sv", "größe 100%/é.sv": top(body)}
    files["größe 100%/ü.svh"] = 'logic [7:0] m[1]; initial $readmemh("ß", m);'
    sources = read(tmp_path, files | {"größe 100%/ß": "00"})
    assert (set(sources.contents), sources.memory_files) == ({"é.sv", "ü.svh"}, {"ß": b"00"})


def test_sized_numbers_in_defines_swallow_nothing(tmp_path):
    files = {"a.f": "+define+BASE=8'h10\nb.sv\n+define+TOP=8'h20+ALL='1\ntop.sv", "b.sv": module("b")}
    sources = read(tmp_path, files | {"top.sv": top("b u(); localparam Sum = `BASE + `TOP;")})
    assert (sources.files, sources.top.constants["Sum"]) == (("b.sv", "top.sv"), 0x30)


def test_includes_named_by_a_macro_or_only_for_synthesis_are_in_the_hash(tmp_path):
    body = '`include `NAME\n`ifdef SYNTHESIS\n`include "fpga.svh"\n`endif'
    files = {
        "a.f": '+define+NAME=\\"x.svh\\" +incdir+. top.sv',
        "top.sv": top(body),
        "x.svh": "",
        "fpga.svh": "",
    }
    assert set(read(tmp_path, files).contents) == {"top.sv", "x.svh", "fpga.svh"}


@pytest.mark.parametrize(
    ("listing", "text", "parameters"),
    [
        ("", top("", "#(parameter Rows = 1 /* , Cols = 2 */, localparam TileM = 1, TileN = 2)"), ["Rows"]),
        ("", top("parameter Cols = 1; localparam Rows = 2;"), ["Cols"]),
        ("", "`define P parameter GateClocks = 0\n" + top("", "#(`P)"), ["GateClocks"]),
        ("-GRows=4", top("", "#(Rows = 1, Cols = 1)"), ["Cols"]),
    ],
)
def test_only_true_parameters_that_the_list_leaves_free_are_set(tmp_path, listing, text, parameters):
    assert list(read(tmp_path, {"a.f": f"{listing} top.sv", "top.sv": text}).parameters(TINY)) == parameters


def test_a_core_round_a_unit_is_the_top_unless_the_list_names_the_unit(tmp_path):
    files = {"both.sv": top("q8mm_unit u();") + module("q8mm_unit")}
    listings = "both.sv", "--top-module q8mm_unit both.sv"
    core, unit = (read_sources(write(tmp_path, {"a.f": listing} | files)) for listing in listings)
    assert (core.top.name, unit.top.name) == ("q8_0_matmul", "q8mm_unit")
    assert core.hash != unit.hash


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


def test_a_warm_reading_runs_no_program_and_misses_no_change(tmp_path, monkeypatch):
    files = {
        "a.f": "+incdir+first+second -y lib top.sv",
        "top.sv": top('`include "x.svh"'),
        "first/other": "",
    }
    listing = write(
        tmp_path, files | {"second/x.svh": "aa u();", "lib/aa.v": module("aa"), "lib/bb.v": module("bb")}
    )
    before = read_sources(listing)
    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", None)
        patch.chdir(tmp_path / "lib")
        assert read_sources(listing) == before

    stamp = (tmp_path / "second/x.svh").stat()
    (tmp_path / "second/x.svh").write_text("bb u();")
    os.utime(tmp_path / "second/x.svh", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert set(read_sources(listing).contents) == {"top.sv", "second/x.svh", "lib/bb.v"}
    (tmp_path / "first/x.svh").write_text("")
    assert set(read_sources(listing).contents) == {"top.sv", "first/x.svh"}
    (tmp_path / "first/x.svh").unlink()
    assert "second/x.svh" in read_sources(listing).contents


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("", "lists no RTL file"),
        ("+define+A", "No input Verilog file"),
        ("gone.sv", "gone.sv"),
        ("-f gone.f", "gone.f"),
        ("-f a.f", "includes itself"),
        ("--no-such-option top.sv", "no-such-option"),
        ("other.sv", "holds the module q8_0_matmul .* or q8mm_unit"),
        ("empty.sv", "holds the module q8_0_matmul"),
        ("broken.sv", r"broken\.sv:1"),
    ],
)
def test_a_bad_list_is_refused_with_the_cause(tmp_path, listing, message):
    files = {
        "a.f": listing,
        "top.sv": top(),
        "other.sv": module("other"),
        "empty.sv": "",
        "broken.sv": "module (",
    }
    with pytest.raises(BuildError, match=message):
        read_sources(write(tmp_path, files))


def test_rtl_in_place_of_a_list_is_refused():
    with pytest.raises(BuildError, match="name a file list"):
        read_sources(shipped_rtl() / "q8_0_matmul.sv")
