"""The ECP5 netlist as a core that Verilator can build: the same one that nextpnr places."""

import shutil
from pathlib import Path

from q8mm.synth.synthesis import NETLIST, Synthesis
from q8mm.synth.yosys import run_yosys

_HDL = Path(__file__).with_name("hdl")
_FILES = ("ecp5_hard_cells.sv", "netlist.v")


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
        "write_verilog -noattr out/netlist.v",
    ]
    inputs = {NETLIST: synthesis.netlist(), "luts.v": (_HDL / "luts.v").read_bytes()}
    made = run_yosys(script, inputs, what=f"writing the netlist of {synthesis.config}")
    folder.mkdir(parents=True, exist_ok=True)
    for origin, name in zip((_HDL, made), _FILES, strict=True):
        shutil.copyfile(origin / name, folder / name)
    title = f"// The ECP5 netlist of {synthesis.config}, RTL {synthesis.rtl_hash}"
    (folder / "netlist.f").write_text("\n".join((title, *_FILES, "")))
    return folder / "netlist.f"
