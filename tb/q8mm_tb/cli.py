"""`q8mm-sim`: the cocotb benches from the command line."""

import argparse
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from q8mm.commands import options
from q8mm.commands.main import exit_status
from q8mm.simulator.sources import read_sources
from q8mm_tb import benches
from q8mm_tb.coverage.page import publish
from q8mm_tb.coverage.points import read_points
from q8mm_tb.replay import replay
from q8mm_tb.run import INITIAL_VALUES, SIMULATORS, Run
from q8mm_tb.runner import UNIT_BENCHES, simulate
from q8mm_tb.selection import bench_names
from q8mm_tb.waves.view import latest, view

_OF_BENCHES = ("--test", "--shapes", "--largest", "--save", "--cov")
_OF_ANY_RUN = (
    *("--config", "--rtl", "--reference", "--tolerance"),
    *("--seed", "--simulator", "--initial", "--no-clock-gates", "--waves", "--timeout"),
)


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("q8mm-sim", lambda: _run(_parse(argv)))


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="q8mm-sim", description="Run benches on a core or a unit, under cocotb."
    )
    add = parser.add_argument
    options.add_core(parser)
    add(
        "--test",
        help="BENCH, BENCH.TEST, FILE.py or FILE.py:TEST, with commas between. "
        f"A core's benches: {', '.join(bench_names(benches))}. A unit's: {', '.join(UNIT_BENCHES)}",
    )
    options.add_reference(parser)
    add("--seed", type=int, help="of stimulus, stalls and initial values")
    add(
        "--simulator",
        choices=SIMULATORS,
        help="icarus runs the exported Verilog, with X (default: verilator)",
    )
    add("--initial", choices=INITIAL_VALUES, help=f"state before reset (default: {Run.initial})")
    add("--no-clock-gates", action="store_true", help="build with GateClocks = 0")
    add("--waves", action="store_true", help="write an FST")
    add("--cov", action="store_true", help="write a coverage report")
    add("--timeout", type=options.within(0.001, 1e9), metavar="SECONDS", help="on the wall clock")
    add("--shapes", action="store_true", help="then send four shapes through the dispatch shim")
    add("--largest", action="store_true", help="then run a core's largest jobs on the fast simulator")
    add(
        "--example",
        type=Path,
        metavar="FOLDER",
        help="only copy the example unit and its tests to a new folder",
    )
    add = parser.add_argument_group("debugging").add_argument
    add("--save", type=Path, metavar="FOLDER", help="save every job, not just those that fail")
    add("--replay", type=Path, metavar="FILE", help="run a saved job in place of the benches")
    add("--shrink", action="store_true", help="first shrink it to a small job that is wrong")
    add("--view", nargs="?", const="", metavar="FST", help="only open waves: these or the last")
    add("--viewer", choices=("surfer", "gtkwave"), help="default: the first that is found")
    args = parser.parse_args(argv)
    if args.shrink and not args.replay:
        parser.error("--shrink needs --replay FILE")
    return args


def _run(args: argparse.Namespace) -> int:
    if args.view is not None:
        options.refuse_unused(args, "with --view", *_OF_ANY_RUN, *_OF_BENCHES, "--replay", "--example")
        return view(Path(args.view) if args.view else latest(), args.viewer)
    options.refuse_unused(args, "without --view", "--viewer")
    if args.example:
        options.refuse_unused(args, "with --example", *_OF_ANY_RUN, *_OF_BENCHES, "--replay")
        _copy_example(args.example.expanduser())
        return 0
    run = Run(
        args.test or "",
        args.config,
        args.rtl,
        Run.seed if args.seed is None else args.seed,
        args.waves,
        args.cov,
        args.timeout or Run.timeout,
        initial=args.initial or Run.initial,
        gate_clocks=not args.no_clock_gates,
        env={"Q8MM_FAILURES": str(args.save.absolute()), "Q8MM_TB_SAVE_ALL": "1"} if args.save else {},
        reference=options.reference(args),
        simulator=args.simulator or Run.simulator,
    )
    if args.replay:
        options.refuse_unused(args, "with --replay", *_OF_BENCHES)
        replay(args.replay, run, config=args.config, rtl=args.rtl, seed=args.seed, shrinking=args.shrink)
    else:
        _run_benches(run, args)
    return 0


def _run_benches(run: Run, args: argparse.Namespace) -> None:
    tests = run.tests or "the benches"
    print(f"Building and running {tests}", file=sys.stderr)
    report = simulate(run, echo=True)
    if report.waves:
        print(f"Waves: {report.waves}")
    report.check()
    if not report.cases:
        raise ValueError(f"no test ran: {report.config.name} lacks the features that {tests} needs")
    if args.cov:
        title = f"Coverage of {tests} on {report.config.name}, RTL {report.rtl_hash}"
        publish(title, read_points([report.folder]), read_sources(args.rtl), report.folder / "coverage.html")
    print(
        f"{len(report.cases)} passed on {report.config.name}, RTL {report.rtl_hash}, seed {run.seed}, "
        f"in {report.wall_seconds:.1f} s of wall time"
        + (f"; {run.reference.verdict}" if run.reference.options else "")
    )
    for gap in report.gaps():
        print(gap)
    if args.largest and not report.config.is_unit:
        from q8mm_tb.largest import run_largest

        count = run_largest(report.config, args.rtl, run.seed, run.reference)
        print(f"{count} jobs that fill the buffers or reach a size of 2^20 passed on the fast simulator")
    if args.shapes:
        from q8mm_tb.shapes import run_shapes

        run_shapes(report.config, args.rtl, run.seed, run.reference)


def _copy_example(folder: Path) -> None:
    """A wheel has it inside the package, and a checkout among the examples."""
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty: choose another name")
    package = Path(__file__).parent
    example = next(filter(Path.is_dir, (package / "example_unit", package.parents[1] / "examples/unit")))
    folder.mkdir(parents=True, exist_ok=True)
    for file in filter(Path.is_file, example.iterdir()):
        shutil.copyfile(file, folder / file.name)
    print(f"Copied the example unit. Test it: {shlex.join(('q8mm-sim', '--rtl', str(folder / 'unit.f')))}")
