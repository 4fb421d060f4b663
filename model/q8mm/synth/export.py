"""One configuration as plain Verilog-2005, for tools that cannot read the SystemVerilog."""

import re
from pathlib import Path

from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources, shipped_rtl
from q8mm.synth.yosys import reading, run_yosys
from q8mm.tools.outputs import OutputKind, marked

_MARK = "Written by `q8mm export`"
_EXPORTED = OutputKind("a file from `q8mm export`", marked(b"", _MARK.encode()))
_HEADER = "q8mm_regs.h"

_STEPS = (
    "proc",
    "opt",
    "wreduce",
    "opt_clean",
    # A RAM stays an array with a register after it, which is the form that tools infer.
    "memory -nomap -nordff",
    "bwmuxmap",
    "opt_clean -purge",
    # The attributes of RAMs stay, since they spare a tool the logic for reads that meet writes.
    "attrmap -remove src -remove hdlname -remove unused_bits -remove full_case",
    "attrmap -modattr -remove src -remove top",
    "write_verilog out/core.v",
)

_AXI_PORT = re.compile(r"^  (?:in|out)put (?:\[\d+:0\] )?(s_axil|m_axi)_(\w+);$", re.MULTILINE)


def plain_verilog(config: Config, sources: Sources, *, pack_products: bool = False) -> str:
    """One module, with the ports of the top and no parameters. What is exported already stays as it is."""
    first, _, rest = sources.contents[sources.files[0]].decode(errors="replace").partition("\n")
    if len(sources.contents) == 1 and _MARK in first:
        return rest
    command, inputs = reading(config, sources, pack_products=pack_products)
    folder = run_yosys([command, *_STEPS], inputs, what=f"writing {config.name} as plain Verilog")
    _, _, module = (folder / "core.v").read_text(errors="replace").partition("\n")  # After Yosys's banner.
    return _AXI_PORT.sub(_in_interface, module)


def _in_interface(port: re.Match[str]) -> str:
    """Tells Vivado which signal of which interface a port is."""
    return (
        f'  (* X_INTERFACE_INFO = "xilinx.com:interface:aximm:1.0 {port[1]} {port[2].upper()}" *)\n{port[0]}'
    )


def export(
    config: Config, sources: Sources, folder: Path, clock_mhz: float, *, pack_products: bool = False
) -> list[Path]:
    """Write the Verilog, a file list that names it, a timing constraint and, for a core, the C header."""
    top = sources.top.name
    title = f"{_MARK}: {config.name}, RTL {sources.hash}\n"
    files = {
        f"{top}.v": "",
        f"{top}.f": f"// {title}{top}.v\n",
        f"{top}.sdc": f"# {title}create_clock -name clk_i -period {1000 / clock_mhz:.3f} [get_ports clk_i]\n",
    }
    if not sources.unit:
        files[_HEADER] = f"// {title}{(shipped_rtl() / 'regs' / _HEADER).read_text()}"
    paths = [_EXPORTED.check(folder / name) for name in files]
    files[f"{top}.v"] = f"// {title}{plain_verilog(config, sources, pack_products=pack_products)}"
    for path in paths:
        _EXPORTED.write(path, files[path.name])
    return paths
