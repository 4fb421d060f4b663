"""Synthesis of a core: its area, and the checks that it is the hardware we mean."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources
from q8mm.synth.floorplan import place_multipliers
from q8mm.synth.packing import pack_products
from q8mm.synth.targets import ECP5, Target
from q8mm.synth.yosys import LOG, reading, run_yosys

NETLIST = "netlist.json"

BUFFERS = ("u_weights", "u_activations", "u_accumulate")
"""In a core with one of these instances, the memories named `ram` under it must be block RAM."""

_LATCHED_WIRES = "t:$dlatch* t:$adlatch %u t:$sr %u %co:+[Q] w:* %i"
_MAPPING = re.compile(r"^(?:mapping|using FF mapping for) memory \w+\.(\S+)(?: via (\S+))?", re.MULTILINE)


@dataclass(frozen=True)
class Area:
    """A quick run stops before there are LUTs and flip-flops."""

    luts: int | None
    flip_flops: int | None
    dsps: int
    dsps_per_lane: float | None  # None if the core has no parameters to tell its lanes.
    block_rams: int  # Of 18 Kibit.


@dataclass(frozen=True)
class Synthesis:
    config: str
    rtl_hash: str
    top: str
    target: str
    area: Area
    memories: Mapping[str, str]  # Where each went: "block RAM", "LUT RAM" or "flip-flops".
    failures: tuple[str, ...]
    folder: Path  # With Yosys's log and, after a whole run for ECP5, Yosys's netlist.

    def netlist(self) -> bytes:
        """After a whole run for ECP5: the JSON that is placed, and that is simulated."""
        return json.dumps(finished_netlist(self.folder, self.top)).encode()


def finished_netlist(folder: Path, top: str) -> Any:
    """Yosys's netlist for ECP5, with registers moved into the DSPs, and the DSPs in their places."""
    design = json.loads((folder / NETLIST).read_bytes())
    pack_products(design["modules"][top])
    place_multipliers(design["modules"][top])
    return design


def synthesize(config: Config, sources: Sources, target: Target = ECP5, *, quick: bool = False) -> Synthesis:
    """`quick` stops once multipliers and memories are mapped, which settles every check."""
    config, top = sources.config(config), sources.top.name
    parameters = sources.parameters(config)
    read, inputs = reading(config, sources)
    flow = f"{target.command} -top {top}"
    netlist = f"-json out/{NETLIST}" if target is ECP5 else ""
    early = (f"{flow} -run :coarse", *target.coarse, f"{flow} -run map_memory:map_ffram")
    script = [
        read,
        *(early if target.coarse else (f"{flow} -run :map_ffram",)),
        f"select -write out/latches.txt {_LATCHED_WIRES}",
        *(() if quick else (f"{flow} -run map_ffram: {netlist}",)),
        "tee -q -o out/cells.json stat -json",
    ]
    folder = run_yosys(script, inputs, what=f"synthesising {config.name} for {target.name}")

    if netlist and not quick:
        cells = Counter(
            cell["type"] for cell in finished_netlist(folder, top)["modules"][top]["cells"].values()
        )
    else:
        cells = json.loads((folder / "cells.json").read_bytes())["design"]["num_cells_by_type"]

    def count(weights: Mapping[str, int]) -> int:
        return sum(weight * cells.get(name, 0) for name, weight in weights.items())

    lanes = config.rows * config.cols if sources.unit or parameters.keys() >= {"Rows", "Cols"} else None
    area = Area(
        luts=None if quick else count(target.luts),
        flip_flops=None if quick else count(target.flip_flops),
        dsps=count(target.dsps),
        dsps_per_lane=count(target.dsps) / lanes if lanes else None,
        block_rams=count(target.block_rams),
    )
    memories = {
        name: "block RAM" if re.search(target.block_ram, cell) else "LUT RAM" if cell else "flip-flops"
        for name, cell in sorted(_MAPPING.findall((folder / LOG).read_text(errors="replace")))
        if "$" not in name  # Yosys makes ROMs of its own, out of logic.
    }
    latches = (folder / "latches.txt").read_text(errors="replace").split()
    failures = (
        *(f"{wire.removeprefix(f'{top}/')} is a latch" for wire in latches),
        *_misplaced_buffers(sources, memories),
    )
    return Synthesis(config.name, sources.hash, top, target.name, area, memories, failures, folder)


def _misplaced_buffers(sources: Sources, memories: Mapping[str, str]) -> Iterator[str]:
    for buffer in BUFFERS:
        rams = [name for name in memories if re.search(rf"\b{buffer}\.(.*\.)?ram\b", name)]
        instance = re.compile(rf"\b{buffer}\s*\(".encode())
        if not rams and any(map(instance.search, sources.contents.values())):
            yield f"{buffer} holds no memory named ram"
        for name in rams:
            if memories[name] != "block RAM":
                yield f"{name} is made of {memories[name]}, not block RAM"
