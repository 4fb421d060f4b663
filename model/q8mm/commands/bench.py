"""`q8mm bench`: cycles, utilisation and simulation speed, in suites."""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from q8mm.bench.calibrate import calibrate
from q8mm.bench.columns import COLUMNS
from q8mm.bench.rivals import library_of
from q8mm.bench.suite import Benchmark, Table
from q8mm.bench.suites import DEFAULT, SUITES, run_suites
from q8mm.commands import options
from q8mm.commands.output import print_json, print_table
from q8mm.device.builds import build_choice
from q8mm.device.device import Device
from q8mm.dispatch.adaptive import CALIBRATION, Hardware
from q8mm.formats import load_gguf
from q8mm.simulator.config import get_config

_COMPARING = "--reference", "--tolerance"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    lines = (f"  {name + '*' * (name in DEFAULT):14}{suite.__doc__}" for name, suite in SUITES.items())
    parser.epilog = "\n".join(["suites (* run by default):", *lines])
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="the suites to run")
    add("--all", action="store_true", help="run every suite")
    options.add_core(parser)
    add("--max-size", type=int, metavar="N", help="cut M, N and K down to this, for a quick look")
    add("--model", type=Path, metavar="MODEL.gguf", help="also run the llama suite, on this model")
    add("--against", type=Path, metavar="CHECKOUT", help="also run the against suite, on this other q8mm")
    options.add_reference(parser)
    add("--plot", type=Path, metavar="FILE", help="also draw the tables, as PNG, SVG or PDF")
    options.add_json(parser)
    add("--calibrate", type=Path, metavar="FILE", help="run no suite, but calibrate the adaptive policy")
    options.add_clock(parser)
    add(
        "--launch-us", type=float, metavar="US", help=f"for projected times (default: {Hardware.launch_us:g})"
    )
    add("--link-gb-s", type=float, metavar="GB_S", help=f"the same (default: {Hardware.link_gb_s:g})")


def run(args: argparse.Namespace) -> int:
    stated = {name: value for name in vars(Hardware(1)) if (value := getattr(args, name)) is not None}
    args.config = get_config(args.config)
    hardware = replace(Hardware(args.config.clock_mhz), **stated)
    if args.config.dram:  # Its cycles depend on the clock.
        args.config = replace(args.config, clock_mhz=hardware.clock_mhz)
    if args.calibrate:
        return _calibrate(args, hardware)
    names, reference = _suite_names(args), options.reference(args)
    if args.plot:
        from q8mm.bench.plot import PLOT, draw  # matplotlib is slow to import.

        PLOT.check(args.plot)
    suites: defaultdict[str, list[Table]] = defaultdict(list)
    with _one_build(quick=args.max_size is not None), Device(args.config, rtl=args.rtl) as device:
        bench = Benchmark(device, hardware, args.rtl, args.max_size, args.model, args.against, reference)
        title = f"q8mm bench on {device.config.name}, RTL {device.rtl_hash}, {device.build} build"
        if not args.json:
            print(f"{title}. Every result is compared with {reference.arithmetic.title}.")
        finished = False
        try:
            for name, table in run_suites(bench, names):
                suites[name].append(table)
                if not args.json:
                    _print(table)
            finished = True
        finally:
            if args.json and suites:
                plain = {
                    name: [{"title": each.title, "note": each.note, "rows": each.rows} for each in tables]
                    for name, tables in suites.items()
                }
                print_json({**_subject(device, hardware), "finished": finished, "suites": plain})
    if args.plot:
        draw([table for tables in suites.values() for table in tables], args.plot, title)
    return 0


@contextmanager
def _one_build(*, quick: bool) -> Iterator[None]:
    """For this process and those that it starts, so that every suite times the build in the title."""
    with patch.dict(os.environ):
        if build_choice() == "auto":
            os.environ["Q8MM_BUILD"] = "plain" if quick else "guided"
        yield


def _suite_names(args: argparse.Namespace) -> list[str]:
    """Those to run. What one of them would refuse is refused now, and not after the others."""
    if unknown := [name for name in args.suites if name not in SUITES]:
        raise ValueError(f"unknown suite {unknown[0]!r}: the suites are {', '.join(SUITES)}")
    if args.all:
        options.refuse_unused(args, "with --all", "suites")
    names = list(SUITES if args.all else args.suites or DEFAULT)
    for name, option, given, check in (
        ("llama", "--model MODEL.gguf", args.model, load_gguf),
        ("against", "--against CHECKOUT", args.against, library_of),
    ):
        if given:
            check(given)
            names.append(name)
        elif name in args.suites:
            raise ValueError(f"the {name} suite needs {option}")
    if "crossover" not in names:
        projecting = ["--launch-us", "--link-gb-s", *["--clock-mhz"] * (not args.config.dram)]
        options.refuse_unused(args, "without the suite crossover", *projecting)
    for unused, by in (("--max-size",), {"build", "cocotb"}), (_COMPARING, {"build", "against"}):
        if by.issuperset(names):
            options.refuse_unused(args, f"on {' and '.join(names)}", *unused)
    return list(dict.fromkeys(names))


def _calibrate(args: argparse.Namespace, hardware: Hardware) -> int:
    if args.clock_mhz is None:
        raise ValueError("--calibrate needs --clock-mhz: the routes depend on the clock that you state")
    unused = "suites", "--all", "--plot", "--max-size", "--model", "--against", *_COMPARING
    options.refuse_unused(args, "with --calibrate", *unused)
    path = CALIBRATION.check(args.calibrate)
    with Device(args.config, rtl=args.rtl) as device:
        calibrate(device, hardware).save(path)
    if args.json:
        print_json({**_subject(device, hardware), "calibration": path})
    else:
        print(f"Calibrated {device.config.name}, RTL {device.rtl_hash}, at {hardware.clock_mhz:g} MHz.")
        print(f"To route by it, set Q8MM_CALIBRATION to {path.absolute()}")
    return 0


def _subject(device: Device, hardware: Hardware) -> dict[str, object]:
    return {
        "config": device.config.name,
        "rtl_hash": device.rtl_hash,
        "build": device.build,
        "hardware": hardware,
    }


def _print(table: Table) -> None:
    print()
    if table.rows:
        columns = {key: COLUMNS[key] for key in table.rows[0]}
        print_table(
            [column.heading for column in columns.values()],
            [[column.show(row[key]) for key, column in columns.items()] for row in table.rows],
            title=table.title,
            right=[column.heading for column in columns.values() if column.spec],
        )
    if table.note:
        print(table.note if table.rows else f"{table.title}: {table.note}")
