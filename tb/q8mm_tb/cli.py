"""`q8mm-sim`: the cocotb benches from the command line."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from q8mm.commands.main import exit_status
from q8mm.simulator.sources import read_sources
from q8mm_tb.coverage.page import publish
from q8mm_tb.coverage.points import read_points
from q8mm_tb.replay import replay
from q8mm_tb.runner import CORE_BENCHES, INITIAL_VALUES, Run, bench_names, simulate
from q8mm_tb.waves import latest, view


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="q8mm-sim", description="Run the core's benches under cocotb.")
    parser.add_argument("--config", help="a configuration, such as tiny or default,rows=4")
    parser.add_argument("--rtl", metavar="FILE.f", help="the file list of another core")
    parser.add_argument(
        "--test",
        default=",".join(CORE_BENCHES),
        help=f"BENCH or BENCH.TEST, with commas between. The benches: {', '.join(bench_names())}",
    )
    parser.add_argument("--seed", type=int, help="of stimulus, stalls and initial values")
    parser.add_argument("--initial", choices=INITIAL_VALUES, default=Run.initial, help="state before reset")
    parser.add_argument("--no-clock-gates", action="store_true", help="build with GateClocks = 0")
    parser.add_argument("--waves", action="store_true", help="write an FST")
    parser.add_argument("--cov", action="store_true", help="write a coverage report")
    parser.add_argument(
        "--timeout", type=float, default=Run.timeout, metavar="SECONDS", help="on the wall clock"
    )
    parser.add_argument(
        "--shapes", action="store_true", help="then send four shapes through the dispatch shim"
    )
    debugging = parser.add_argument_group("debugging")
    debugging.add_argument(
        "--save", type=Path, metavar="FOLDER", help="save every job, not just those that fail"
    )
    debugging.add_argument(
        "--replay", type=Path, metavar="FILE", help="run a saved job in place of the benches"
    )
    debugging.add_argument(
        "--shrink", action="store_true", help="first shrink it to a small job that is wrong"
    )
    debugging.add_argument(
        "--view", nargs="?", const="", metavar="FST", help="only open waves: these or the last"
    )
    debugging.add_argument("--viewer", choices=("surfer", "gtkwave"), help="default: the first that is found")
    args = parser.parse_args(argv)
    if args.shrink and not args.replay:
        parser.error("--shrink needs --replay FILE")
    return exit_status(parser.prog, lambda: _run(args))


def _run(args: argparse.Namespace) -> int:
    if args.view is not None:
        return view(Path(args.view) if args.view else latest(), args.viewer)
    seed = 1 if args.seed is None else args.seed
    env = {"Q8MM_FAILURES": str(args.save.absolute()), "Q8MM_TB_SAVE_ALL": "1"} if args.save else {}
    run = Run(
        args.test,
        args.config,
        args.rtl,
        seed,
        args.waves,
        args.cov,
        args.timeout,
        initial=args.initial,
        gate_clocks=not args.no_clock_gates,
        env=env,
    )
    if args.replay:
        replay(args.replay, run, config=args.config, rtl=args.rtl, seed=args.seed, shrinking=args.shrink)
        return 0
    print(f"Building and running {run.tests}", file=sys.stderr)
    report = simulate(run, echo=True)
    if report.waves:
        print(f"Waves: {report.waves}")
    report.check()
    if not report.cases:
        raise ValueError(f"no test ran: {report.config.name} lacks the features that {run.tests} needs")
    if args.cov:
        title = f"Coverage of {run.tests} on {report.config.name}, RTL {report.rtl_hash}"
        publish(title, read_points([report.folder]), read_sources(args.rtl), report.folder / "coverage.html")
    print(
        f"{len(report.cases)} passed on {report.config.name}, RTL {report.rtl_hash}, seed {run.seed}, "
        f"in {report.wall_seconds:.1f} s of wall time"
        + (f"; {report.skipped} need features that this core lacks" if report.skipped else "")
    )
    if args.shapes:
        from q8mm_tb.shapes import run_shapes

        run_shapes(report.config, args.rtl, seed)
    return 0
