"""The board in Verilator: the FPGA's own Verilog, from pin to pin."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder, write_files
from q8mm.tools.process import run, usable_cores
from q8mm.tools.verilator import find_verilator
from soc.system import BAUD

_HDL = Path(__file__).with_name("hdl")
# LiteX's Verilog relies on wires that are never driven being 0, and has logic of a form that lint dislikes.
_FLAGS = ("--binary", "--timescale", "1ns/1ps", "--x-initial", "0", "-Wno-fatal", "-Wno-lint", "-Wno-style")


def simulate(gateware: Mapping[str, bytes]) -> list[str]:
    """The lines that the UART sends, up to the verdict."""
    verilator = find_verilator()
    hdl = {path.name: path.read_bytes() for path in sorted(_HDL.glob("*.sv"))}
    hdl |= {name: content for name, content in gateware.items() if name.endswith(".v")}
    arguments = [*_FLAGS, "--top-module", "board", f"-GBaud={BAUD}", "-MAKEFLAGS", "OPT_FAST=-O1", *hdl]

    def fill(entry: Path) -> None:
        with build_folder() as folder:
            write_files(folder, hdl)
            command = [str(verilator.executable), "-j", str(usable_cores()), *arguments]
            command += [word for flag in verilator.ldflags for word in ("-LDFLAGS", flag)]
            run(command, cwd=folder, env=verilator.env, what="building the board")
            shutil.copy(folder / "obj_dir/Vboard", entry)

    program = cached("soc", digest(verilator.identity, *arguments, *hdl.values()), fill) / "Vboard"
    with build_folder() as folder:
        write_files(folder, gateware)  # It reads the ROM as it starts.
        printed = run([program, "+verilator+quiet"], cwd=folder, what="simulating the board")
    return [line for line in printed.splitlines() if not re.match(r"- \S+ Verilog \$finish", line)]
