"""Run the benches with coverage, write the merged report, and fail unless each point is hit or waived."""

import argparse
import re
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from q8mm.commands.main import exit_status
from q8mm.commands.output import print_table
from q8mm.debug.mismatch import runs
from q8mm.simulator.sources import read_sources
from q8mm.tools.process import usable_cores
from q8mm_tb.coverage import page
from q8mm_tb.coverage.points import KINDS, Score, read_points, read_waivers, waive
from q8mm_tb.regression import OUR_BENCHES, SMALL
from q8mm_tb.run import Run
from q8mm_tb.runner import simulate

_OUTPUT = Path("build", "cov")
_SIGNALS_SHOWN = 50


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
        # From random initial values, bits would toggle that no stimulus has moved.
        run = Run(config=SMALL, rtl=sources, coverage=True, initial="zeros")
        each = [replace(run, tests=bench, folder=folder) for bench, folder in folders.items()]
        with ThreadPoolExecutor(usable_cores()) as pool:
            for report in pool.map(simulate, each):
                report.check()
    points = waive(read_points(folders.values()), waivers, sources)

    short = [kind for kind in KINDS if Score.of(points, kind).share < 1]
    missed = [point for point in points if not point.hits and not point.waiver]
    signals = defaultdict[tuple[str, str], set[int]](set)
    for point in missed:
        if point.kind == "toggle":
            bits = re.findall(r"\[(\d+)\]:", point.name)
            signals[point.file, re.sub(r"\[\d+\]|:.*", "", point.name)].update(map(int, bits))
    rows = [
        (p.kind, f"{p.file}:{p.line}" if p.line else p.file, p.name) for p in missed if p.kind != "toggle"
    ]
    rows += [
        ("toggle", file, f"{name} {runs([*bits] or [0])}")
        for (file, name), bits in [*signals.items()][:_SIGNALS_SHOWN]
    ]
    if rows:
        print_table(("missed", "where", "what"), rows)
    page.publish(f"Coverage of {SMALL}, RTL {sources.hash}", points, sources, _OUTPUT / "index.html")
    for reason in {waiver.reason for waiver in waivers} - {point.waiver for point in points}:
        print(f"{args.waivers} has a waiver that nothing needs: {reason}", file=sys.stderr)
    for kind in short:
        print(f"{kind} coverage is not whole: hit each point, or waive it with its reason", file=sys.stderr)
    return int(bool(short))


if __name__ == "__main__":
    sys.exit(main())
