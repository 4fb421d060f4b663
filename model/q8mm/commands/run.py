"""`q8mm run`: an unmodified ggml program, with its matmuls on the RTL."""

import argparse
import json
import resource
import signal
import sys
from contextlib import ExitStack, redirect_stdout, suppress
from dataclasses import asdict
from pathlib import Path

from q8mm.bridge.headers import GgmlSource
from q8mm.bridge.launch import launch
from q8mm.bridge.offload import Offloader, Options
from q8mm.bridge.report import Report
from q8mm.commands.output import print_table
from q8mm.device.device import Device
from q8mm.dispatch.policy import BACKENDS, choose_backend
from q8mm.errors import Error
from q8mm.tools.process import usable_cores

_SHAPES_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- PROGRAM [ARGUMENT ...]"
    add = parser.add_argument
    add("--backend", type=str.lower, choices=BACKENDS, help="rtl takes all that it can (default: auto)")
    add("--min-macs", type=int, metavar="N", help="the threshold of auto (default: 2^22)")
    add("--config", help="such as tiny or default,rows=4")
    add("--rtl", metavar="FILE_LIST", help="another core's file list")
    add("--report", type=Path, metavar="FILE.json", help="write the report as JSON too")
    add("--sparse", action="store_true", help="compress each Q8_0 matrix that gains by it")
    add("--verify", action="store_true", help="compare every job with the golden model")
    add("--capture", type=Path, metavar="DIR", help="save every job, for replay")
    add("--ggml-source", type=Path, metavar="DIR", help="the source that the program was built from")
    add("command", nargs=argparse.REMAINDER, metavar="PROGRAM", help="such as llama-completion -m model.gguf")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise ValueError("name the program, as in: q8mm run -- llama-completion -m model.gguf")
    backend = choose_backend(args.backend)
    source = GgmlSource.read(args.ggml_source) if args.ggml_source else None
    with ExitStack() as stack:
        device = None
        if backend != "cpu":
            device = stack.enter_context(Device(args.config, usable_cores(), rtl=args.rtl))
        options = Options(backend, args.min_macs, args.verify, args.capture, args.rtl, args.sparse)
        offloader = Offloader(device, options)
        if args.report:
            args.report.open("a").close()  # A bad path fails now, and not after hours of simulation.
        report = launch(command, offloader, source=source)
    if args.report:
        args.report.write_text(json.dumps(asdict(report), indent=2) + "\n")
    if report.error:
        raise Error(report.error)
    with suppress(BrokenPipeError), redirect_stdout(sys.stderr):  # Standard output is the program's.
        _summarise(report)
    if report.exit_code < 0:
        _die_of(-report.exit_code)
    return report.exit_code


def _summarise(report: Report) -> None:
    print()
    if (number := -report.exit_code) > 0:
        print(f"q8mm: the program was ended by signal {number} ({signal.strsignal(number)})")
    if not report.ggml_versions:
        print(
            "q8mm: nothing ran on the RTL: the program never asked a shared ggml library for its devices. "
            "One that links ggml statically needs a build with -DBUILD_SHARED_LIBS=ON."
        )
    elif not report.rtl_ops:
        print(f"q8mm: nothing ran on the RTL (backend {report.backend})")
        if not report.cpu_ops:
            print("q8mm: nor did any matmul run on ggml's CPU backend. If a GPU took them, turn it off.")
    else:
        _summarise_offloaded(report)
    if report.declined:
        print()
        rows = [(cause, f"{each.ops:,}", f"{each.macs:,}") for cause, each in report.declined.items()]
        print_table(("Left to ggml's CPU backend", "Ops", "MACs"), rows, right=("Ops", "MACs"))


def _summarise_offloaded(report: Report) -> None:
    share = report.rtl_macs / (report.rtl_macs + report.cpu_macs)
    print(f"q8mm: the RTL ran {report.rtl_ops:,} ops, {report.rtl_macs:,} MACs ({share:.1%} of all matmuls')")
    print(f"  core       {report.config}, RTL {report.rtl_hash}")
    print(f"  simulated  {report.cycles:,} cycles at {report.utilization:.1%} utilisation")
    print(f"  wall time  {report.wall_seconds:.1f} s, with {report.simulation_seconds:.1f} s of simulation")
    if report.sparse_jobs:
        print(f"  sparse     {report.sparse_jobs:,} jobs, on {report.compressions:,} compressed matrices")
    if report.verified_ops:
        print(f"  verified   {report.verified_ops:,} ops equal the golden model in every bit")
    columns = "M×N×K", "Format", "Jobs", "Cycles", "Utilisation"
    rows = [
        (f"{s.m}×{s.n}×{s.k}", s.format, f"{s.jobs:,}", f"{s.cycles:,}", f"{s.utilization:.1%}")
        for s in report.shapes
    ]
    print()
    print_table(columns, rows[:_SHAPES_SHOWN], right=columns[2:])
    if len(rows) > _SHAPES_SHOWN:
        print(f"and {len(rows) - _SHAPES_SHOWN} more shapes, which --report lists")


def _die_of(number: int) -> None:
    """A shell tells an exit code from a signal: only the signal stops its loop at Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The core to look at is the program's.
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
