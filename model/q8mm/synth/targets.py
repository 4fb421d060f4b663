"""The FPGA families: how Yosys maps to each, and what each of its cells counts for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType

_COMPARE = "compare.v"


@dataclass(frozen=True)
class Target:
    name: str
    command: str
    # Yosys's steps until multipliers and memories are mapped, and the rest. {run} runs a part of `command`.
    early: tuple[str, ...]
    late: tuple[str, ...]
    block_ram: str  # A pattern for the names of Yosys's mappings to block RAM.
    # For each resource, how much of it a cell takes.
    luts: Mapping[str, int]
    flip_flops: Mapping[str, int]
    dsps: Mapping[str, int]
    block_rams: Mapping[str, int]  # Of 18 Kibit.
    packs_products: bool = False  # Its multipliers are wide enough for two int8 products.

    def script(self, steps: tuple[str, ...], top: str) -> list[str]:
        """It needs the files of `rules`."""
        return [step.format(run=f"{self.command} -top {top} -run") for step in steps]


def rules() -> dict[str, bytes]:
    return {_COMPARE: (Path(__file__).with_name("hdl") / _COMPARE).read_bytes()}


ECP5 = Target(
    name="ecp5",
    command="synth_ecp5 -nowidelut -latches warn",  # We report latches ourselves, by name.
    early=(
        "{run} :coarse",
        "proc -latches warn; flatten; opt_expr; opt_clean",
        f"techmap -map {_COMPARE}",
        "{run} coarse:map_ffram",
    ),
    late=("{run} map_ffram:",),
    block_ram=r"DP16KD|PDPW16KD",
    luts={"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
    flip_flops={"TRELLIS_FF": 1},
    dsps={"MULT18X18D": 1},
    block_rams={"DP16KD": 1},
)

XILINX = Target(
    name="xilinx",
    command="synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
    early=(
        "{run} :coarse",
        "wreduce",
        f"techmap -map {_COMPARE}",
        # A tree of signed sums stays carry chains. Merged into one sum, it would take twice the LUTs.
        "techmap -map +/techmap.v -map +/xilinx/arith_map.v -D LUT_SIZE=6 t:$add r:A_SIGNED=1 %i",
        # Without the search for operators to share, which is very slow on an array.
        "alumacc; opt; memory -nomap; opt_clean",
        "{run} map_memory:map_ffram",
    ),
    late=(
        "{run} map_ffram:map_luts",
        # For the fewest LUTs. Yosys's own step prices a LUT by its inputs, and so prefers many small ones.
        "opt_expr -mux_undef -noclkinv; opt_merge",
        "abc -lut 6 -script +strash;dch;if,-a;mfs2,-a;lutpack",
        "opt_merge; clean",
        "xilinx_srl -fixed -minlen 3",
        "techmap -map +/xilinx/lut_map.v -map +/xilinx/cells_map.v -D LUT_WIDTH=6",
        "xilinx_dffopt; opt_lut_ins -tech xilinx; clean",
    ),
    block_ram=r"BLOCKRAM",
    luts={
        **{f"LUT{inputs}": 1 for inputs in range(1, 7)},
        **dict.fromkeys(("INV", "SRL16E", "SRLC32E", "RAM32X1S", "RAM64X1S"), 1),
        **dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2),
        **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4),
        **dict.fromkeys(("RAM32M16", "RAM64M8", "RAM256X1D", "RAM512X1S", "RAM32X16DR8", "RAM64X8SW"), 8),
    },
    flip_flops={f"FD{kind}E{edge}": 1 for kind in "RSCP" for edge in ("", "_1")},
    dsps={"DSP48E1": 1},
    block_rams={"RAMB18E1": 1, "RAMB36E1": 2},
)

XCUP = replace(
    XILINX,
    name="xcup",
    command=XILINX.command.replace("xc7", "xcup"),
    dsps={"DSP48E2": 1},
    block_rams={"RAMB18E2": 1, "RAMB36E2": 2},
    packs_products=True,
)

TARGETS: Mapping[str, Target] = MappingProxyType({target.name: target for target in (ECP5, XILINX, XCUP)})
