"""`q8mm-sim`: the cocotb benches from the command line."""

import argparse
import sys
from collections.abc import Sequence

from q8mm.commands.main import exit_status
from q8mm_tb.runner import CORE_BENCHES, Run, bench_names, simulate


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="q8mm-sim", description="Run the core's benches under cocotb.")
    parser.add_argument("--config", help="a configuration, such as tiny or default,rows=4")
    parser.add_argument("--rtl", metavar="FILE.f", help="the file list of another core")
    parser.add_argument(
        "--test",
        default=",".join(CORE_BENCHES),
        help=f"BENCH or BENCH.TEST, with commas between. The benches: {', '.join(bench_names())}",
    )
    parser.add_argument("--seed", type=int, default=1, help="of stimulus, stalls and initial values")
    parser.add_argument("--waves", action="store_true", help="write an FST")
    parser.add_argument("--cov", action="store_true", help="collect coverage")
    parser.add_argument(
        "--timeout", type=float, default=Run.timeout, metavar="SECONDS", help="on the wall clock"
    )
    parser.add_argument(
        "--shapes", action="store_true", help="then send four shapes through the dispatch shim"
    )
    args = parser.parse_args(argv)
    return exit_status(parser.prog, lambda: _run(args))


def _run(args: argparse.Namespace) -> int:
    run = Run(args.test, args.config, args.rtl, args.seed, args.waves, args.cov, args.timeout)
    print(f"Building and running {run.tests}", file=sys.stderr)
    report = simulate(run, echo=True)
    if report.waves:
        print(f"Waves: {report.waves}")
    report.check()
    print(
        f"{len(report.cases)} passed on {report.config.name}, RTL {report.rtl_hash}, seed {run.seed}, "
        f"in {report.wall_seconds:.1f} s of wall time"
    )
    if args.shapes:
        from q8mm_tb.shapes import run_shapes

        run_shapes(report.config, args.rtl, args.seed)
    return 0
