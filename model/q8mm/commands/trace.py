"""`q8mm trace`: the waves of a window of a job's cycles."""

import argparse

from q8mm.commands import one_job
from q8mm.commands.output import print_json
from q8mm.debug.trace import TICKS_PER_CYCLE, WAVES, trace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    one_job.add_arguments(parser, "build/trace.fst")
    parser.add_argument(
        "--start",
        type=int,
        default=0,
        help="the first cycle; if negative, counted back from the end or fault",
    )
    parser.add_argument("--cycles", type=int, default=10_000, help="how many (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    path = WAVES.check(args.output)
    subject = one_job.subject(args)
    with one_job.progress_by_share() as on_progress:
        traced = trace(
            subject.job,
            subject.config,
            subject.sources,
            path,
            start=args.start,
            cycles=args.cycles,
            on_progress=on_progress,
        )
    ending, cycles = traced.ending, traced.cycles
    report = subject.report(ending)
    if args.json:
        window = {"start": cycles.start, "cycles": len(cycles), "start_time": traced.start_time}
        print_json({**report, "waves": path, **window, "ended": ending.output is not None})
    else:
        print(subject.title(ending))
        print(f"waves of {len(cycles):,} cycles from cycle {cycles.start:,}: {path}")
        print(f"cycle c is at time {traced.start_time} + {TICKS_PER_CYCLE}c")
        if report["failure"]:
            print(f"FAILED: {report['failure']}")
        elif ending.output is None:
            print("the job was not run to its end, so its result is not compared")
    return 1 if report["failure"] else 0
