"""What `timeline` and `trace` share: the job and core that their arguments name, and the verdict."""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from q8mm.commands import options
from q8mm.debug.mismatch import describe, explain
from q8mm.debug.samples import random_job
from q8mm.debug.watch import Ending
from q8mm.device import saved
from q8mm.device.driver import OnProgress
from q8mm.device.job import Job, refusal
from q8mm.formats import get_format
from q8mm.reference import Reference
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import Sources, read_sources
from q8mm.tools.progress import progress

_MOST_RANDOM_VALUES = 1 << 30


@dataclass(frozen=True)
class Subject:
    job: Job
    config: Config
    sources: Sources
    reference: Reference

    def title(self, ending: Ending) -> str:
        return f"{describe(self.job)} on {ending.config.name}, RTL {self.sources.hash}"

    def report(self, ending: Ending) -> dict[str, object]:
        """What every JSON report has. `failure` tells of a fault, or of a wrong result if the job ended."""
        failure = f"at cycle {ending.cycle}: {ending.fault}" if ending.fault else None
        if ending.output is not None:
            failure = explain(self.job, ending.output, ending.config, self.reference)
        return {
            "shape": self.job.shape,
            "format": None if self.job.stream else self.job.w.format,
            "config": ending.config.name,
            "rtl_hash": self.sources.hash,
            "failure": failure,
        }


def add_arguments(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument(
        "job", metavar="JOB", help="a saved job, or a shape such as 128x256x512 for random data"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path(output), help="default: %(default)s")
    parser.add_argument("--format", help="the weights' format, with a shape (default: q8_0)")
    options.add_core(parser, "that of the saved job")
    options.add_reference(parser)
    options.add_json(parser)


def subject(args: argparse.Namespace) -> Subject:
    sources = read_sources(args.rtl)
    if sizes := re.fullmatch(r"(\d+)[xX×](\d+)[xX×](\d+)", args.job):
        config = sources.config(get_config(args.config))
        m, n, k = map(int, sizes.groups())
        job = _random_job((m, n, k), args.format or config.formats[0], config)
    elif args.format:
        raise ValueError("--format goes with a shape: a saved job has its own")
    else:
        found = saved.load(args.job)
        job, config = found.job, sources.config(get_config(args.config or found.config))
    return Subject(job, config, sources, options.reference(args))


@contextmanager
def progress_by_share() -> Iterator[OnProgress]:
    reported = 0.0
    with progress("simulating", 1.0) as advance:

        def on_progress(share: float) -> None:
            nonlocal reported
            advance(share - reported)
            reported = share

        yield on_progress


def _random_job(shape: tuple[int, int, int], format: str, config: Config) -> Job:
    m, n, k = shape
    spec = get_format(format)
    if refused := refusal(config, spec.name, shape):
        raise ValueError(refused.reason)
    if max(m * n, m * k, n * k) > _MOST_RANDOM_VALUES:
        raise ValueError(f"{m}×{n}×{k} has a matrix of over {_MOST_RANDOM_VALUES} values, which is the limit")
    return random_job(shape, spec.name)
