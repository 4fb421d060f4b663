"""`q8mm soak`: many random jobs under stalls and faults, with no wrong bit and flat memory."""

import argparse
import time

from q8mm.commands.output import add_json_option, print_json, print_table
from q8mm.debug.soak import MOST_GROWTH, soak
from q8mm.device.failures import keep
from q8mm.device.job import Job
from q8mm.simulator.build import build_library
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import read_sources
from q8mm.tools.process import usable_cores
from q8mm.tools.progress import progress

_MOST_THREADS = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", help="such as tiny or default,rows=4")
    add("--rtl", metavar="FILE_LIST", help="another core's file list")
    add("--jobs", type=int, default=10_000, help="default: %(default)s")
    add("--threads", type=int, default=max(usable_cores(), 2), help="default: one for each CPU core, or 2")
    add("--seed", type=int, default=0, help="default: %(default)s")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.jobs < 1:
        raise ValueError(f"--jobs must be at least 1, not {args.jobs}")
    if not 1 <= args.threads <= _MOST_THREADS:
        raise ValueError(f"--threads must be from 1 to {_MOST_THREADS}, not {args.threads}")
    if args.seed < 0:
        raise ValueError(f"--seed must not be negative, as {args.seed} is")
    config, sources = get_config(args.config), read_sources(args.rtl)
    library = build_library(config, sources)

    def save(job: Job, core: Config, reason: str) -> str:
        return keep(job, core, rtl=args.rtl, shrink=True, rtl_hash=sources.hash, reason=reason)

    started = time.perf_counter()
    with progress("soaking", args.jobs) as advance:
        tally = soak(
            library, config, jobs=args.jobs, threads=args.threads, seed=args.seed, save=save, advance=advance
        )
    seconds = time.perf_counter() - started
    failures = list(tally.failures)
    if tally.growth > MOST_GROWTH:
        failures.append(f"memory grew by {tally.growth:,} bytes, and {MOST_GROWTH:,} are allowed")
    counts = dict(sorted(tally.counts.items()))
    if args.json:
        report = {"config": config.name, "rtl_hash": sources.hash, "seed": args.seed, "threads": args.threads}
        report |= {"passed": not failures, "jobs": tally.jobs, "counts": counts, "failures": failures}
        report |= {"simulated_cycles": tally.cycles, "wall_seconds": seconds, "growth_bytes": tally.growth}
        print_json(report)
    else:
        title = f"{config.name}, RTL {sources.hash}, seed {args.seed}"
        print_table(("with", "jobs"), counts.items(), title=title, right=("jobs",))
        print("", *failures, sep="\n")
        print(
            f"FAILED after {tally.jobs:,} jobs"
            if failures
            else f"PASSED: no bit differs in {tally.jobs:,} jobs"
        )
        print(f"{tally.cycles:,} simulated cycles; {seconds:.1f} s of wall time")
        print(f"memory grew by {tally.growth / 2**20:.1f} MiB")
    return 1 if failures else 0
