"""`q8mm synth`: a core's area and clock on an FPGA."""

import argparse
import os
from dataclasses import asdict
from pathlib import Path

from q8mm.commands import options
from q8mm.commands.options import within
from q8mm.commands.output import print_json, print_table
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import Sources, read_sources, shipped_rtl
from q8mm.synth import floorplan
from q8mm.synth.netlist import check_folder, write_netlist
from q8mm.synth.place import (
    GOAL_MHZ,
    PART,
    SPEED_GRADE,
    SPEED_GRADES,
    Placement,
    nextpnr_version,
    place,
)
from q8mm.synth.synthesis import Synthesis, synthesize
from q8mm.synth.targets import ECP5, TARGETS
from q8mm.synth.yosys import LOG
from q8mm.tools.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_core(parser, "Q8MM_CONFIG, or tiny")
    add("--target", choices=TARGETS, default=ECP5.name, help="the FPGA family (default: %(default)s)")
    add("--quick", action="store_true", help="stop at DSPs and RAM, which is enough for the checks")
    add("--place", action="store_true", help=f"place and route on an {PART}, to measure the clock")
    add("--clock-mhz", type=within(1.0, 1000), metavar="MHZ", help=f"--place must reach it ({GOAL_MHZ:g})")
    add("--speed-grade", type=int, choices=SPEED_GRADES, help=f"of the part (default: {SPEED_GRADE})")
    add("--seed", type=within(0), help="of the placer (default: 1)")
    add(
        "--netlist", type=Path, metavar="FOLDER", help="write the netlist there, with a file list to simulate"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    sources = read_sources(args.rtl)
    named = args.config or os.environ.get("Q8MM_CONFIG")
    config = sources.config(get_config(named or ("unit" if sources.unit else "tiny")))
    _refuse_early(args, config, sources)
    with progress(f"synthesising {config.name}", None):
        synthesis = synthesize(config, sources, TARGETS[args.target], quick=args.quick)
    failures, netlist, placement = [*synthesis.failures], None, None
    try:
        if args.netlist and not failures:
            with progress("writing the netlist", None):
                netlist = write_netlist(synthesis, args.netlist)
        if args.place and not failures:
            stated = {"goal_mhz": args.clock_mhz, "seed": args.seed, "speed_grade": args.speed_grade}
            with progress(f"placing and routing {config.name}", None):
                placement = place(synthesis, **{k: value for k, value in stated.items() if value is not None})
            if (reached := placement.timing.clock_mhz) < placement.goal_mhz:
                failures.append(f"the clock is {reached:.2f} MHz, below {placement.goal_mhz:g}")
    finally:  # The area took minutes, whatever came after.
        if args.json:
            print_json(
                {**asdict(synthesis), "failures": failures, "placement": placement, "netlist": netlist}
            )
        else:
            rows = [*_area_rows(synthesis), *_timing_rows(placement), ("Yosys's log", synthesis.folder / LOG)]
            rows += [("netlist", netlist)] if netlist else []
            title = f"{config.name} for {synthesis.target}, RTL {sources.hash}"
            print_table(("figure", "value"), rows, title=title)
            for failure in failures:
                print(f"FAILED: {failure}")
    return 1 if failures else 0


def _refuse_early(args: argparse.Namespace, config: Config, sources: Sources) -> None:
    """What would otherwise fail after minutes of synthesis."""
    if (args.place or args.netlist) and (args.quick or args.target != ECP5.name):
        raise ValueError("--place and --netlist need a whole run for ecp5: no --quick, and no other --target")
    if args.netlist:
        check_folder(args.netlist)
    if not args.place:
        options.refuse_unused(args, "without --place", "--clock-mhz", "--speed-grade", "--seed")
    else:
        nextpnr_version()
        if sources.root == shipped_rtl() and config.macs_per_cycle > floorplan.SITES:
            raise ValueError(
                f"{config.name} needs over {config.macs_per_cycle} DSPs, and an {PART} has {floorplan.SITES}"
            )


def _area_rows(synthesis: Synthesis) -> list[tuple[str, object]]:
    area = synthesis.area
    each_lane = "" if area.dsps_per_lane is None else f" ({area.dsps_per_lane:.3g} a lane)"
    logic = {"LUTs": area.luts, "flip-flops": area.flip_flops}
    return [
        *((name, "not mapped" if count is None else f"{count:,}") for name, count in logic.items()),
        ("DSPs", f"{area.dsps:,}{each_lane}"),
        ("block RAMs", f"{area.block_rams:,} of 18 Kibit"),
    ]


def _timing_rows(placement: Placement | None) -> list[tuple[str, object]]:
    if placement is None:
        return [("clock", "not measured: --place does that, on ecp5")]
    path = placement.timing.critical_path
    delays = f"{path.logic_ns:.2f} ns of logic, and {path.routing_ns:.2f} ns on {path.nets} nets"
    return [
        ("clock", f"{placement.timing.clock_mhz:.1f} MHz on an {placement.part}, seed {placement.seed}"),
        ("critical path", [f"from {path.start}", f"to {path.end}", delays, *path.sources]),
        ("nextpnr's log", placement.log),
    ]
