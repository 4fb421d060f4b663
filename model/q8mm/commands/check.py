"""`q8mm check`: a model's matrices through the RTL, with every bit compared."""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod

from q8mm.cluster import open_device
from q8mm.commands import options
from q8mm.commands.options import within
from q8mm.commands.output import print_json, print_table
from q8mm.debug.check import LeftOut, check, choose
from q8mm.debug.mismatch import runs
from q8mm.device.job import MAX_SIZE
from q8mm.formats import load_gguf
from q8mm.tools.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.gguf", help="the model, or any of its shards")
    options.add_core(parser)
    add = parser.add_argument
    add("--rows", type=within(1, MAX_SIZE), help="random activation rows (default: the array's cols)")
    options.add_seed(parser, "the activations")
    add("--max-failures", type=within(1), default=3, help="stop once this many have failed (%(default)s)")
    options.add_workers(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    model = load_gguf(args.model)
    with open_device(args.config, args.workers, rtl=args.rtl, cluster=args.cluster) as device:
        rows = args.rows or device.config.cols
        matrices, left_out = choose(model, device.config, rows)
        started = time.perf_counter()
        with progress("checking", sum(rows * prod(w.shape) for _, w in matrices)) as advance:
            verdicts = check(
                matrices,
                device,
                rows=rows,
                seed=args.seed,
                max_failures=args.max_failures,
                advance=advance,
                rtl=args.rtl,
            )
    seconds = time.perf_counter() - started
    failed = [verdict for verdict in verdicts if verdict.failure]
    passed = bool(verdicts) and not failed
    outputs = sum(prod(verdict.shape[:2]) for verdict in verdicts)
    cycles = sum(verdict.cycles for verdict in verdicts)
    not_run = len(matrices) - len(verdicts)
    if args.json:
        report = {"model": args.model, "config": device.config.name, "rtl_hash": device.rtl_hash}
        report |= {"seed": args.seed, "passed": passed, "checked": len(verdicts), "failed": len(failed)}
        report |= {"not_run": not_run, "simulated_cycles": cycles, "wall_seconds": seconds}
        print_json({**report, "matrices": verdicts, "left_out": left_out})
        return 0 if passed else 1

    print(f"{args.model} on {device.config.name}, RTL {device.rtl_hash}")
    if left_out:
        print_table(("left out", "type", "count", "why"), _grouped(left_out), right=("count",))
    for verdict in failed:
        print(f"\n{verdict.name!r}: {verdict.failure}")
    print()
    if passed:
        formats = ", ".join(sorted({verdict.format for verdict in verdicts}))
        print(f"PASSED: no bit differs in {len(verdicts)} matrices ({formats}), {outputs:,} outputs")
        print(f"{cycles:,} simulated cycles; {seconds:.1f} s of wall time")
    elif failed:
        rest = f"; {not_run} more were not run (--max-failures)" if not_run else ""
        print(f"FAILED: {len(failed)} of {len(verdicts)} matrices{rest}")
    else:
        print("FAILED: nothing was checked, as the model has no matrix that this core takes")
    return 0 if passed else 1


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
