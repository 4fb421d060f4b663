"""`q8mm timeline`: a picture of where a job's cycles go."""

import argparse

from q8mm.commands import one_job
from q8mm.commands.output import print_json, print_table
from q8mm.debug import picture
from q8mm.debug.timeline import record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    one_job.add_arguments(parser, "build/timeline.png")


def run(args: argparse.Namespace) -> int:
    picture.PICTURE.check(args.output)
    subject = one_job.subject(args)
    with one_job.progress_by_share() as on_progress:
        timeline = record(subject.job, subject.config, subject.sources, on_progress)
    ending, totals, cycles = timeline.ending, timeline.totals, int(timeline.edges[-1])
    title = f"{subject.title(ending)}: {'a fault after ' if ending.fault else ''}{cycles:,} simulated cycles"
    report = subject.report(ending)
    if args.json:
        bins = {"edges": timeline.edges, **timeline.counts}
        print_json({**report, "picture": args.output, "cycles": cycles, **totals, "bins": bins})
    else:
        labels = {name: f"array: {label}" for name, (label, _) in picture.ACTIVITIES.items()}
        labels |= {"read_beats": "bus: reading", "write_beats": "bus: writing"}
        rows = [
            (label, f"{totals[name]:,}", f"{totals[name] / cycles:.1%}") for name, label in labels.items()
        ]
        print_table(("activity", "cycles", "share"), rows, title=title, right=("cycles", "share"))
        if report["failure"]:
            print(f"FAILED: {report['failure']}")
    picture.draw(timeline, args.output, title)
    if not args.json:
        print(f"picture: {args.output}")
    return 1 if report["failure"] else 0
