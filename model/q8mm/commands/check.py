"""`q8mm check`: a model's matrices through the RTL, with every output compared."""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

from q8mm.cluster import open_device
from q8mm.commands import options
from q8mm.commands.options import within
from q8mm.commands.output import print_json, print_table, printable
from q8mm.debug.check import LeftOut, Verdict, check, choose
from q8mm.debug.mismatch import runs
from q8mm.device.job import MAX_SIZE
from q8mm.formats import load_gguf
from q8mm.tools.progress import progress


@dataclass(frozen=True)
class _Report:
    """Its fields are the keys of the JSON."""

    model: str
    config: str
    rtl_hash: str
    reference: str
    tolerance: float | None
    seed: int
    passed: bool
    checked: int
    failed: int
    not_run: int
    simulated_cycles: int
    wall_seconds: float
    matrices: list[Verdict]
    left_out: list[LeftOut]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.gguf", help="the model, or any of its shards")
    options.add_core(parser)
    add = parser.add_argument
    add("--rows", type=within(1, MAX_SIZE), help="random activation rows (default: the array's cols)")
    options.add_seed(parser, "the activations")
    add("--max-failures", type=within(1), default=3, help="stop once this many have failed (%(default)s)")
    options.add_reference(parser)
    options.add_workers(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    model, reference = load_gguf(args.model), options.reference(args)
    found: dict[int, Verdict] = {}
    with open_device(args.config, args.workers, rtl=args.rtl, cluster=args.cluster) as device:
        rows = args.rows or device.config.cols
        matrices, left_out = choose(model, device.config, rows)
        started = time.perf_counter()
        try:
            with progress("checking", sum(rows * prod(w.shape) for _, w in matrices)) as advance:
                check(
                    matrices,
                    device,
                    rows=rows,
                    seed=args.seed,
                    max_failures=args.max_failures,
                    advance=advance,
                    verdicts=found,
                    rtl=args.rtl,
                    reference=reference,
                )
        finally:
            verdicts = [verdict for _, verdict in sorted(found.copy().items())]
            failed = sum(bool(verdict.failure) for verdict in verdicts)
            report = _Report(
                model=args.model,
                config=device.config.name,
                rtl_hash=device.rtl_hash,
                reference=reference.arithmetic.name,
                tolerance=reference.tolerance,
                seed=args.seed,
                passed=0 < len(verdicts) == len(matrices) and not failed,
                checked=len(verdicts),
                failed=failed,
                not_run=len(matrices) - len(verdicts),
                simulated_cycles=sum(verdict.cycles for verdict in verdicts),
                wall_seconds=time.perf_counter() - started,
                matrices=verdicts,
                left_out=left_out,
            )
            if args.json:
                print_json(report)
            else:
                _print(report, reference.verdict)
    return 0 if report.passed else 1


def _print(report: _Report, holds: str) -> None:
    print(f"{printable(report.model)} on {report.config}, RTL {report.rtl_hash}")
    if report.left_out:
        print_table(("left out", "type", "count", "why"), _grouped(report.left_out), right=("count",))
    for verdict in report.matrices:
        if verdict.failure:
            print(f"\n{verdict.name!r}: {verdict.failure}")
    print()
    rest = f"; {report.not_run} more were not run" if report.not_run else ""
    if report.passed:
        formats = ", ".join(sorted({verdict.format for verdict in report.matrices}))
        outputs = sum(prod(verdict.shape[:2]) for verdict in report.matrices)
        print(f"PASSED: {holds} in {report.checked} matrices ({formats}), {outputs:,} outputs")
        print(f"{report.simulated_cycles:,} simulated cycles; {report.wall_seconds:.1f} s of wall time")
    elif report.failed:
        print(f"FAILED: {report.failed} of {report.checked} matrices{rest}")
    elif report.not_run:
        print(f"STOPPED: {holds} in {report.checked} matrices{rest}")
    else:
        print("FAILED: nothing was checked, as the model has no matrix that this core takes")


def _grouped(left_out: Sequence[LeftOut]) -> Iterator[tuple[object, ...]]:
    """One row for the same tensor of many layers, as in `blk.{0-29}.attn_norm.weight`."""
    groups: dict[tuple[str, str, str, str], list[int]] = defaultdict(list)
    for tensor in left_out:
        if layer := re.fullmatch(r"(.*?\.)(0|[1-9][0-9]{0,5})(\..*)", tensor.name):
            groups[layer[1], layer[3], tensor.type, tensor.reason].append(int(layer[2]))
        else:
            yield tensor.name, tensor.type, 1, tensor.reason
    for (before, after, kind, reason), layers in groups.items():
        numbers = f"{{{runs(layers, len(layers))}}}" if len(layers) > 1 else layers[0]
        yield f"{before}{numbers}{after}", kind, len(layers), reason
