"""The ECP5 netlist as a core that Verilator can build: the same one that nextpnr places."""

from contextlib import ExitStack
from pathlib import Path

from q8mm.synth.synthesis import NETLIST, Synthesis
from q8mm.synth.yosys import run_yosys
from q8mm.tools.outputs import OutputKind, marked

_HDL = Path(__file__).with_name("hdl")
_CELLS, _LOGIC, _LIST = "ecp5_hard_cells.sv", "netlist.v", "netlist.f"
_TITLE = "// The ECP5 netlist of"
_NETLIST = OutputKind("part of a netlist from `q8mm synth`", marked(_TITLE.encode()))


def check_folder(folder: Path) -> list[Path]:
    """The netlist's files, if they may be written there."""
    return [_NETLIST.check(folder / name) for name in (_CELLS, _LOGIC, _LIST)]


def write_netlist(synthesis: Synthesis, folder: Path) -> Path:
    """Write a whole ECP5 run's netlist into `folder`, and return its file list."""
    # Verilator takes many times longer over an instance for each cell than over the cell's own equations.
    script = [
        f"read_json {NETLIST}",
        "techmap -autoproc -wb -D NO_INCLUDES -map luts.v -map +/lattice/cells_sim_ecp5.v "
        f"{synthesis.top}/t:* t:DP16KD %d t:MULT18X18D %d",
        f"cd {synthesis.top}",
        "opt_expr",
        # Single bits keep Verilator from seeing loops through a vector, and short names keep the file small.
        "splitnets",
        "rename -hide",
        "opt_clean -purge",
        "cd",
        f"write_verilog -noattr out/{_LOGIC}",
    ]
    inputs = {NETLIST: synthesis.netlist(), "luts.v": (_HDL / "luts.v").read_bytes()}
    made = run_yosys(script, inputs, what=f"writing the netlist of {synthesis.config}")
    title = f"{_TITLE} {synthesis.config}, RTL {synthesis.rtl_hash}\n".encode()
    cells = (_HDL / _CELLS).read_bytes()
    contents = cells, (made / _LOGIC).read_bytes(), f"{_CELLS}\n{_LOGIC}\n".encode()
    with ExitStack() as drafts:  # No file is replaced until all are written.
        for path, content in zip(check_folder(folder), contents, strict=True):
            drafts.enter_context(_NETLIST.writing(path)).write_bytes(title + content)
    return path
