"""The benches in Icarus Verilog, on the plain Verilog that `q8mm export` writes, with four states."""

import shutil
from pathlib import Path

from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources
from q8mm.synth.export import plain_verilog
from q8mm.tools import conda
from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder, write_files
from q8mm.tools.process import run
from q8mm_tb.toolchain import read_hdl

_PROGRAM = "bench.vvp"


def build(config: Config, sources: Sources, waves_file: str | None) -> list[str]:
    """The command that runs it under cocotb."""
    from cocotb_tools.config import lib_name_path

    programs, top = conda.environment("iverilog") / "bin", sources.top.name
    # Each file is named after its module, and each module is a top.
    hdl = {f"{top}.v": f"`timescale 1ns/1ns\n{plain_verilog(config, sources)}".encode()}
    if not sources.unit:
        hdl |= read_hdl("q8mm_known_check.v")
    if waves_file:
        dump = f'$dumpfile("{waves_file}"); $dumpvars(0, {top});'
        hdl["q8mm_waves.v"] = f"module q8mm_waves; initial begin {dump} end endmodule\n".encode()
    arguments = ["-g2005", "-o", _PROGRAM, *(f"-s{Path(name).stem}" for name in hdl), *hdl]

    def fill(entry: Path) -> None:
        with build_folder() as folder:
            write_files(folder, hdl)
            run([programs / "iverilog", *arguments], cwd=folder, what="building the bench for Icarus")
            shutil.copy(folder / _PROGRAM, entry)

    built = cached("icarus", digest(str(programs), *arguments, *hdl.values()), fill) / _PROGRAM
    return [str(programs / "vvp"), "-m", str(lib_name_path("vpi", "icarus")), str(built), "-fst"]
