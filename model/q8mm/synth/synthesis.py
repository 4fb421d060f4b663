"""Synthesis of a core: its area, and the checks that it is the hardware we mean."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources
from q8mm.synth.boards import Resources
from q8mm.synth.floorplan import place_multipliers
from q8mm.synth.packing import pack_products
from q8mm.synth.targets import ECP5, Target, rules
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
    folder, modules = _run(config, sources, target, quick=quick)
    parameters, counted = sources.parameters(config), _resources(sum(modules.values(), Counter()), target)
    lanes = config.rows * config.cols if sources.unit or parameters.keys() >= {"Rows", "Cols"} else None
    area = Area(
        luts=None if quick else counted.luts,
        flip_flops=None if quick else counted.flip_flops,
        dsps=counted.dsps,
        dsps_per_lane=counted.dsps / lanes if lanes else None,
        block_rams=counted.block_rams,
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


def area_by_module(
    config: Config, sources: Sources, target: Target, apart: Collection[str], without: Collection[str] = ()
) -> dict[str, Resources]:
    """That of each module which is kept `apart`, over all its instances. The top has the rest.

    Modules that it does `without` are black boxes, which saves their time.
    """
    cells: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for instance, own in _run(config, sources, target, apart=apart, without=without)[1].items():
        cells[instance.lstrip("\\").partition("$")[0]] += own
    return {module: _resources(own, target) for module, own in cells.items()}


def _run(
    config: Config,
    sources: Sources,
    target: Target,
    *,
    quick: bool = False,
    apart: Collection[str] = (),
    without: Collection[str] = (),
) -> tuple[Path, dict[str, Counter[str]]]:
    """Yosys's folder, and the cells of each module that is left."""
    read, inputs = reading(config, sources, pack_products=target.packs_products)
    top, writes_netlist = sources.top.name, target is ECP5 and not quick
    script = [
        f"{read} --best-effort-hierarchy" if apart or without else read,
        *(f"blackbox {module}$*" for module in without),
        *(f"setattr -mod -set keep_hierarchy 1 {module}$*" for module in apart),
        *target.script(target.early, top),
        f"select -write out/latches.txt {_LATCHED_WIRES}",
        *(() if quick else target.script(target.late, top)),
        *([f"write_json out/{NETLIST}"] if writes_netlist else []),
        "tee -q -o out/cells.json stat -json",
    ]
    folder = run_yosys(script, inputs | rules(), what=f"synthesising {config.name} for {target.name}")
    modules = json.loads((folder / "cells.json").read_bytes())["modules"]
    if not writes_netlist:
        return folder, {name: Counter(module["num_cells_by_type"]) for name, module in modules.items()}
    design, cells = json.loads((folder / NETLIST).read_bytes())["modules"], {}
    for name in (name.lstrip("\\") for name in modules):
        pack_products(design[name])
        cells[name] = Counter(cell["type"] for cell in design[name]["cells"].values())
    return folder, cells


def _resources(cells: Counter[str], target: Target) -> Resources:
    kinds = target.luts, target.flip_flops, target.dsps, target.block_rams
    return Resources(*(sum(weight * cells[name] for name, weight in kind.items()) for kind in kinds))


def _misplaced_buffers(sources: Sources, memories: Mapping[str, str]) -> Iterator[str]:
    for buffer in BUFFERS:
        rams = [name for name in memories if re.search(rf"\b{buffer}\.(.*\.)?ram\b", name)]
        instance = re.compile(rf"\b{buffer}\s*\(".encode())
        if not rams and any(map(instance.search, sources.contents.values())):
            yield f"{buffer} holds no memory named ram"
        for name in rams:
            if memories[name] != "block RAM":
                yield f"{name} is made of {memories[name]}, not block RAM"
