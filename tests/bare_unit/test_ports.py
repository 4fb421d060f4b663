"""A unit's shape comes from its ports and parameters, and a wrong one is told what it should be."""

import pytest

from q8mm import BuildError
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources

PORTS = """input logic clk_i, rst_ni, in_valid_i, in_last_i, out_ready_i,
    output logic in_ready_o, out_valid_o,
    input logic [543:0] in_w_i, input logic [0:2][271:0] in_x_i, output logic [191:0] out_y_o"""


def unit_of(folder, ports, body=""):
    (folder / "u.sv").write_text(f"module q8mm_unit ({ports});\n{body}\nendmodule\n")
    (folder / "u.f").write_text("u.sv")
    return read_sources(folder / "u.f").unit


def test_the_widths_give_the_shape_and_the_name_gives_it_back(tmp_path):
    unit = unit_of(tmp_path, PORTS)
    assert (unit.rows, unit.cols, unit.format.name, unit.turns) == (2, 3, "q8_0", 1)
    assert (unit.config().name, unit.config().macs_per_cycle) == ("unit,rows=2,cols=3", 192)
    assert get_config(unit.config().name) == unit.config()


@pytest.mark.parametrize("kind", ["parameter", "localparam string", "parameter logic [63:0]"])
def test_parameters_name_the_format_and_the_turns(tmp_path, kind):
    ports = PORTS.replace("543", "2*144*8-1").replace("271", "292*8-1")
    unit = unit_of(tmp_path, ports, f'{kind} WeightFormat = "Q4_K"; localparam Turns = 2 + 3;')
    assert (unit.config().name, unit.turns) == ("unit,rows=2,cols=3,formats=q4_K", 5)
    assert unit.config().macs_per_cycle == 6 * 256


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rst_ni", "rst_n", "rst_ni is missing; nothing would drive rst_n"),
        ("543", "511", "in_w_i has 512 bits, and must have 544"),
        ("191", "95", "out_y_o has 96 bits, and must have 192"),
        ("[191:0] out_y_o", "[31:0] out_y_o[6]", "out_y_o is not a packed vector, and must have 192 bits"),
        ("output logic in_ready_o,", "in_ready_o, output logic", "in_ready_o must be an output"),
    ],
)
def test_a_wrong_port_is_shown_a_header_that_works(tmp_path, old, new, message):
    with pytest.raises(BuildError, match=message) as raised:
        unit_of(tmp_path, PORTS.replace(old, new))
    shown = str(raised.value).partition("module q8mm_unit (")[2].removesuffix(");")
    assert unit_of(tmp_path, shown) == unit_of(tmp_path, PORTS)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('localparam WeightFormat = "q8_1";', 'WeightFormat .* one of "q8_0", '),
        ("localparam WeightFormat = 2;", "WeightFormat .* one of "),
        ("localparam Turns = 0;", "Turns .* from 1 to"),
        ('localparam WeightFormat = "q4_0";', r"(?s)in_w_i has 544 bits, and must have 576.*q4_0 \(144 bits"),
    ],
)
def test_a_wrong_parameter_is_refused(tmp_path, body, message):
    with pytest.raises(BuildError, match=message):
        unit_of(tmp_path, PORTS, body)


def test_a_units_configuration_is_refused_for_a_core():
    with pytest.raises(ValueError, match="unit,rows=2 is a bare unit: name its file list"):
        read_sources().parameters(get_config("unit,rows=2"))
