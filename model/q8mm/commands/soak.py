"""`q8mm soak`: many random jobs under stalls and faults, with no wrong bit and flat memory."""

import argparse
import time

from q8mm.commands import options
from q8mm.commands.options import within
from q8mm.commands.output import print_json, print_table
from q8mm.debug.soak import MOST_GROWTH, Soak
from q8mm.device.builds import Builds
from q8mm.device.failures import keep
from q8mm.device.job import Job
from q8mm.device.saved import Details
from q8mm.simulator.config import Config, get_config
from q8mm.tools.process import usable_cores
from q8mm.tools.progress import progress

_MOST_THREADS = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_core(parser)
    add("--jobs", type=within(1), default=10_000, help="default: %(default)s")
    threads = max(usable_cores(), 2)
    add("--threads", type=within(1, _MOST_THREADS), default=threads, help="default: the CPU's cores, or 2")
    options.add_seed(parser, "the jobs, stalls and faults")
    options.add_reference(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    wanted, reference = get_config(args.config), options.reference(args)
    builds = Builds(wanted, args.rtl)
    sources, library, config = builds.sources, builds.library, builds.sources.config(wanted)

    def save(job: Job, core: Config, reason: str) -> str:
        details: Details = {"rtl_hash": sources.hash, "reason": reason}
        return keep(job, core, rtl=args.rtl, shrink=True, reference=reference, **details)

    soak, started = Soak(library, config, args.seed, save, reference), time.perf_counter()
    try:
        with progress("soaking", args.jobs) as advance:
            soak.run(args.jobs, args.threads, advance)
    finally:
        passed = _print(args, soak, sources.hash, time.perf_counter() - started)
    return 0 if passed else 1


def _print(args: argparse.Namespace, soak: Soak, rtl_hash: str, seconds: float) -> bool:
    tally, failures = soak.tally, list(soak.tally.failures)
    if tally.growth > MOST_GROWTH:
        failures.append(f"memory grew by {tally.growth:,} bytes, and {MOST_GROWTH:,} are allowed")
    passed = not failures and tally.jobs == args.jobs
    counts = dict(sorted(tally.counts.items()))
    if args.json:
        report = {
            "config": soak.config.name,
            "rtl_hash": rtl_hash,
            "seed": args.seed,
            "threads": args.threads,
        }
        report |= {"reference": soak.reference.arithmetic.name, "tolerance": soak.reference.tolerance}
        report |= {"passed": passed, "jobs": tally.jobs, "counts": counts, "failures": failures}
        report |= {"simulated_cycles": tally.cycles, "wall_seconds": seconds, "growth_bytes": tally.growth}
        print_json(report)
        return passed
    title = f"{soak.config.name}, RTL {rtl_hash}, seed {args.seed}"
    print_table(("with", "jobs"), counts.items(), title=title, right=("jobs",))
    print("", *failures, sep="\n")
    if failures:
        print(f"FAILED after {tally.jobs:,} jobs")
    else:
        print(f"{'PASSED' if passed else 'STOPPED'}: {soak.reference.verdict} in {tally.jobs:,} jobs")
    print(f"{tally.cycles:,} simulated cycles; {seconds:.1f} s of wall time")
    print(f"memory grew by {tally.growth / 2**20:.1f} MiB")
    return passed
