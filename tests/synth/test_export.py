"""`q8mm export`. tests/rtl/test_four_states.py runs the benches on what it writes."""

import re
from pathlib import Path

import pytest

from q8mm.commands.main import main
from q8mm.simulator.config import CONFIGS
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm.synth.synthesis import synthesize
from q8mm.synth.yosys import run_yosys

UNIT = Path(__file__).parents[2] / "examples/unit/unit.f"


def export(folder, *options):
    return main(["export", "--config", "tiny", "-o", str(folder), *map(str, options)])


def test_the_files_say_what_they_are(tmp_path, capsys):
    assert export(tmp_path) == 0
    files = {Path(line).suffix: Path(line).read_text() for line in capsys.readouterr().out.splitlines()}
    assert files.keys() == {".v", ".f", ".sdc", ".h"}
    assert all(f"tiny, RTL {read_sources().hash}" in text.splitlines()[0] for text in files.values())
    assert files[".h"].endswith((shipped_rtl() / "regs/q8mm_regs.h").read_text())
    assert f"-period {1000 / CONFIGS['tiny'].clock_mhz:.3f} [get_ports clk_i]" in files[".sdc"]
    assert export(tmp_path, "--clock-mhz", 80) == 0
    assert "-period 12.500 " in (tmp_path / "q8_0_matmul.sdc").read_text()


def test_each_port_but_the_scan_enable_is_in_an_interface(tmp_path):
    export(tmp_path)
    verilog = (tmp_path / "q8_0_matmul.v").read_text()
    ports = re.findall(r"((?:  \(\*.*\n)*)  (?:in|out)put (?:\S+ )?([a-z]\w+_\w+);", verilog)
    assert {name for _, name in ports} == read_sources().top.ports.keys()
    assert [name for attributes, name in ports if "X_INTERFACE_INFO" not in attributes] == ["test_en_i"]
    assert 'aximm:1.0 m_axi ARADDR" *)\n  output [47:0] m_axi_araddr;' in verilog
    assert "ASSOCIATED_BUSIF s_axil:m_axi" in verilog


def test_a_file_of_the_users_is_kept_and_nothing_is_written(tmp_path, capsys):
    (tmp_path / "q8_0_matmul.sdc").write_text("mine")
    assert export(tmp_path) == 1
    assert "is not a file from `q8mm export`" in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("q8_0_matmul.sdc", "mine")]


def test_a_bare_unit_has_no_header(tmp_path):
    assert export(tmp_path, "--rtl", UNIT) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["q8mm_unit.f", "q8mm_unit.sdc", "q8mm_unit.v"]


@pytest.mark.nightly
def test_a_verilog_reader_infers_the_same_rams_and_multipliers(tmp_path):
    export(tmp_path)
    script = ["read_verilog core.v", "synth_ecp5 -run :map_ffram", "tee -o out/cells.txt stat"]
    made = run_yosys(script, {"core.v": (tmp_path / "q8_0_matmul.v").read_bytes()}, what="synthesising")
    cells = {
        name: int(count) for count, name in re.findall(r"(\d+) +(\w+)\n", (made / "cells.txt").read_text())
    }
    area = synthesize(CONFIGS["tiny"], read_sources(), quick=True).area
    assert (cells["MULT18X18D"], cells["DP16KD"]) == (area.dsps, area.block_rams)
