"""`q8mm run`: an unmodified ggml program, with its matmuls on the RTL."""

import argparse
import json
import resource
import signal
import sys
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import asdict, replace
from pathlib import Path

from q8mm.bridge.headers import GgmlSource
from q8mm.bridge.launch import launch
from q8mm.bridge.offload import Offloader, Settings
from q8mm.bridge.report import Report
from q8mm.commands import options
from q8mm.commands.output import print_table
from q8mm.device.device import Device
from q8mm.dispatch.policy import choose_backend
from q8mm.errors import Error
from q8mm.profile.ran import Projection, project
from q8mm.profile.system import ENERGIES, HOSTS, PARTS, System, parse
from q8mm.profile.units import figure, with_unit
from q8mm.simulator.config import get_config
from q8mm.tools.outputs import OutputKind, marked
from q8mm.tools.process import usable_cores

_SHAPES_SHOWN = 10
_REPORT = OutputKind("a report from `q8mm run`", marked(b'{\n  "command": ['))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- PROGRAM [ARGUMENT ...]"
    add = parser.add_argument
    add(
        "--backend",
        help="auto (the default), rtl for all that the core can take, cpu, or other arithmetic in place of "
        "the RTL: exact or FILE.py:FUNCTION",
    )
    add("--min-macs", type=options.within(0), metavar="N", help="the threshold of auto (default: 2^22)")
    options.add_core(parser)
    options.add_clock(parser)
    options.add_system(parser)
    add("--report", type=Path, metavar="FILE.json", help="write the report as JSON too")
    add("--sparse", action="store_true", help="compress each Q8_0 matrix that gains by it")
    add("--verify", action="store_true", help="compare every job with the reference")
    options.add_reference(parser)
    add("--capture", type=Path, metavar="DIR", help="save every job, for replay")
    add("--ggml-source", type=Path, metavar="DIR", help="the source that the program was built from")
    add("command", nargs=argparse.REMAINDER, metavar="PROGRAM", help="such as llama-completion -m model.gguf")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise ValueError("name the program, as in: q8mm run -- llama-completion -m model.gguf")
    settings = _settings(args)
    source = GgmlSource.read(args.ggml_source) if args.ggml_source else None
    if args.report:
        _REPORT.check(args.report)
    simulates = settings.backend in ("auto", "rtl")
    system = System(parse(args.host, HOSTS), parse(args.energy, ENERGIES))
    clock = {} if args.clock_mhz is None else {"clock_mhz": args.clock_mhz}
    config = replace(get_config(args.config), **clock)
    with Device(config, usable_cores(), rtl=args.rtl) if simulates else nullcontext() as device:
        offloader = Offloader(device, settings)
        report = launch(command, offloader, source=source)
    projection = project(replace(device.config, **clock), system, offloader.tally.phases) if device else None
    with suppress(BrokenPipeError), redirect_stdout(sys.stderr):  # Standard output is the program's.
        if not report.error:
            _summarise(report)
            if projection and report.rtl_ops:
                _summarise_projection(projection)
    try:
        if args.report:
            content = asdict(report) | {"projection": projection and asdict(projection)}
            _REPORT.write(args.report, json.dumps(content, indent=2) + "\n")
    finally:
        if report.error:  # It matters more than a report that cannot be written.
            raise Error(report.error)
    if report.exit_code < 0:
        _die_of(-report.exit_code)
    return report.exit_code


def _settings(args: argparse.Namespace) -> Settings:
    backend = choose_backend(args.backend)
    when = f"with the backend {args.backend or backend}"
    if backend != "auto":
        options.refuse_unused(args, when, "--min-macs")
    if backend not in ("auto", "rtl"):
        options.refuse_unused(
            args, when, "--config", "--rtl", "--sparse", "--clock-mhz", "--host", "--energy"
        )
    if backend == "cpu":
        options.refuse_unused(args, when, "--verify", "--reference", "--tolerance", "--capture")
    verifies = args.verify or args.reference is not None or args.tolerance is not None
    reference = options.reference(args) if verifies else None
    return Settings(backend, args.min_macs, reference, args.capture, args.rtl, args.sparse)


def _summarise(report: Report) -> None:
    print()
    if (number := -report.exit_code) > 0:
        print(f"q8mm: the program was ended by signal {number} ({signal.strsignal(number)})")
    if report.advice:
        print(f"q8mm: nothing ran on the RTL (backend {report.backend}). {report.advice}")
    else:
        _summarise_offloaded(report)
    if report.declined:
        print()
        rows = [(cause, f"{each.ops:,}", f"{each.macs:,}") for cause, each in report.declined.items()]
        print_table(("Left to ggml's CPU backend", "Ops", "MACs"), rows, right=("Ops", "MACs"))


def _summarise_projection(projection: Projection) -> None:
    phases = projection.phases.values()
    rows = [
        ("tokens", *(f"{phase.tokens:,}" if phase.tokens else "-" for phase in phases)),
        ("tokens/s", *(figure(phase.tokens_per_second) for phase in phases)),
        ("time", *(with_unit(phase.seconds, "s") for phase in phases)),
        *((f"  {part}", *(f"{it.time[part] / it.seconds:.1%}" for it in phases)) for part in PARTS),
        ("traffic", *(with_unit(phase.bytes, "B") for phase in phases)),
        ("estimated energy", *(with_unit(phase.joules, "J") for phase in phases)),
    ]
    print()
    print_table(
        (f"Projected at {projection.clock_mhz:g} MHz", *projection.phases), rows, right=projection.phases
    )
    print(projection.assumptions[0])


def _summarise_offloaded(report: Report) -> None:
    ops, macs = report.rtl_ops + report.function_ops, report.rtl_macs + report.function_macs
    share = macs / max(macs + report.cpu_macs, 1)
    who = "the RTL" if report.rtl_ops else report.backend
    print(f"q8mm: {who} ran {ops:,} ops, {macs:,} MACs ({share:.1%} of all, attention's too)")
    if report.verified_ops:
        print(f"  verified   {report.verified_ops:,} ops: {report.reference}")
    if not report.rtl_ops:
        return
    print(f"  core       {report.config}, RTL {report.rtl_hash}")
    print(f"  simulated  {report.cycles:,} cycles at {report.utilization:.1%} utilisation")
    print(f"  wall time  {report.wall_seconds:.1f} s, with {report.simulation_seconds:.1f} s of simulation")
    if report.sparse_jobs:
        print(f"  sparse     {report.sparse_jobs:,} jobs, on {report.compressions:,} compressed matrices")
    columns = "Op", "M×N×K", "Format", "Jobs", "Cycles", "Utilisation"
    rows = [
        (s.op, f"{s.m}×{s.n}×{s.k}", s.format, f"{s.jobs:,}", f"{s.cycles:,}", f"{s.utilization:.1%}")
        for s in report.shapes
    ]
    print()
    print_table(columns, rows[:_SHAPES_SHOWN], right=columns[3:])
    if len(rows) > _SHAPES_SHOWN:
        print(f"and {len(rows) - _SHAPES_SHOWN} more shapes, which --report lists")


def _die_of(number: int) -> None:
    """A shell tells an exit code from a signal: only the signal stops its loop at Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The core to look at is the program's.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
