"""From the system's Verilog to a bitstream, with Yosys, nextpnr and ecppack."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from q8mm.synth.place import Timing, read_timing, route, run_trellis
from q8mm.synth.synthesis import NETLIST, finished_netlist
from q8mm.synth.targets import ECP5, rules
from q8mm.synth.yosys import run_yosys
from q8mm.tools.paths import build_folder
from soc.system import NAME

_SPEED_GRADE = 6  # The board's.


@dataclass(frozen=True)
class Bitstream:
    content: bytes
    timing: Timing
    used: Mapping[str, int]  # By nextpnr's names for the kinds of cell.


def make_bitstream(gateware: Mapping[str, bytes], seed: int = 1) -> Bitstream:
    script = [
        f"read_verilog {' '.join(name for name in gateware if name.endswith('.v'))}",
        *ECP5.script(ECP5.early + ECP5.late, NAME),
        f"write_json out/{NETLIST}",
    ]
    design = finished_netlist(
        run_yosys(script, {**gateware, **rules()}, what="synthesising the system"), NAME
    )
    inputs = {NETLIST: json.dumps(design).encode(), "pins.lpf": gateware[f"{NAME}.lpf"]}
    options = ["--lpf", "pins.lpf", "--textcfg", "out/cells.config", "--placer", "static"]
    routed = route(
        inputs, options, seed=seed, speed_grade=_SPEED_GRADE, what="placing and routing the system"
    )
    report = json.loads((routed / "report.json").read_bytes())
    with build_folder() as folder:
        (folder / "cells.config").write_bytes((routed / "cells.config").read_bytes())
        run_trellis(
            "ecppack", ["--compress", "cells.config", "soc.bit"], folder, what="packing the bitstream"
        )
        content = (folder / "soc.bit").read_bytes()
    return Bitstream(
        content, read_timing(report), {name: n["used"] for name, n in report["utilization"].items()}
    )
