"""Run the benches with coverage, write the merged report, and fail below the goals."""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from q8mm.commands.main import exit_status
from q8mm.commands.output import print_table
from q8mm.simulator.sources import read_sources
from q8mm.tools.process import usable_cores
from q8mm_tb.coverage import page
from q8mm_tb.coverage.points import Score, read_points, read_waivers, waive
from q8mm_tb.regression import OUR_BENCHES, SMALL
from q8mm_tb.run import Run
from q8mm_tb.runner import simulate

GOALS = {"line": 1.0, "branch": 1.0, "toggle": 0.9, "functional": 1.0}

_OUTPUT = Path("build", "cov")
_SIGNALS_SHOWN = 25
# A `batch_t` has room for 32 blocks, and `small` moves at most 4. The other places are no hardware.
_EMPTY_PLACE = re.compile(r"\w+\.of\[([4-9]|\d\d)\]")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m q8mm_tb.coverage", description=__doc__)
    parser.add_argument("waivers", type=Path, help="a TOML file of points that cannot be hit, and why")
    parser.add_argument(
        "--again", action="store_true", help="report on the last runs, as after editing waivers"
    )
    args = parser.parse_args()
    return exit_status(parser.prog, lambda: _run(args))


def _run(args: argparse.Namespace) -> int:
    waivers, sources = read_waivers(args.waivers), read_sources()
    folders = {bench: _OUTPUT / sources.hash / bench for bench in OUR_BENCHES}
    if not args.again:
        runs = [Run(bench, SMALL, sources, coverage=True, folder=folder) for bench, folder in folders.items()]
        with ThreadPoolExecutor(usable_cores()) as pool:
            for report in pool.map(simulate, runs):
                report.check()
    points = [point for point in read_points(folders.values()) if not _EMPTY_PLACE.match(point.name)]
    points = waive(points, waivers, sources)

    short = [kind for kind, goal in GOALS.items() if Score.of(points, kind).share < goal]
    missed = [point for point in points if point.kind in short and not point.hits and not point.waiver]
    signals = Counter((p.file, re.sub(r"\[\d+\]|:.*", "", p.name)) for p in missed if p.kind == "toggle")
    rows = [
        (p.kind, f"{p.file}:{p.line}" if p.line else p.file, p.name) for p in missed if p.kind != "toggle"
    ]
    rows += [
        ("toggle", file, f"{count} of {name}") for (file, name), count in signals.most_common(_SIGNALS_SHOWN)
    ]
    if rows:
        print_table(("missed", "where", "what"), rows)
    page.publish(f"Coverage of {SMALL}, RTL {sources.hash}", points, sources, _OUTPUT / "index.html")
    for reason in {waiver.reason for waiver in waivers} - {point.waiver for point in points}:
        print(f"{args.waivers} has a waiver that nothing needs: {reason}", file=sys.stderr)
    for kind in short:
        print(f"{kind} coverage is under its goal of {GOALS[kind]:.0%}", file=sys.stderr)
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
