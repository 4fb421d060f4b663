"""`q8mm-sim --replay`: a saved job under cocotb, shrunk first if that is asked for."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from q8mm.debug.mismatch import describe
from q8mm.device import saved
from q8mm.device.failures import replay_command, save_failure
from q8mm.device.job import refusal
from q8mm.device.unit import drive
from q8mm.errors import Error, RtlError
from q8mm.reference import Reference
from q8mm.simulator.build import build_library
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import RtlPath, Sources, read_sources
from q8mm_tb.report import Report
from q8mm_tb.run import Run
from q8mm_tb.runner import simulate
from q8mm_tb.shrink import shrink

_JOB_VARIABLE = "Q8MM_TB_JOB"
SHRUNK_FILE = "shrunk.q8job"


def replay(
    path: Path, run: Run, *, config: str | None, rtl: RtlPath, seed: int | None, shrinking: bool
) -> None:
    """Raise `RtlError` if the job fails. `config` and `seed`, if given, take the place of the file's."""
    path = path.expanduser().absolute()
    found, sources = saved.load(path), read_sources(rtl)
    core = sources.config(get_config(config or found.config))
    if refused := refusal(core, found.job.w.format, found.job.shape, found.job.features):
        raise ValueError(refused.reason)
    if seed is None:
        seed = 1 if found.seed is None else found.seed
    run = replace(run, config=core, rtl=sources, seed=seed)
    print(f"Replaying {describe(found.job)} on {core.name}, RTL {sources.hash}, seed {seed}")
    if found.rtl_hash not in (None, sources.hash):
        print(f"It was saved from other RTL, {found.rtl_hash!r}")

    small = None
    if shrinking:
        if small := _shrink_quickly(found, core, sources, run.reference) or _shrink_in_bench(path, run):
            kept = save_failure(
                small.job,
                core,
                rtl_hash=sources.hash,
                placement=small.placement,
                seed=seed,
                bench=found.bench,
                reason=small.reason,
            )
            if kept is None:
                raise Error(
                    f"the job shrinks to {describe(small.job)}, {small.reason}, but that cannot be saved"
                )
            again = replay_command(kept, rtl, reference=run.reference)
            print(f"Shrunk to {describe(small.job)}: {small.reason}\nReplay that: {again}")
            path, found = kept, small
        else:
            print("Not shrunk, as only a job that ends with a wrong result can be")

    report = _simulate("as_saved", path, replace(run, probe=True))
    if report.waves:
        print(f"Waves: {report.waves}")
    if report.failures:
        raise RtlError(f"the job fails under cocotb (log: {report.log})\n{report.failures[0].failure}")
    if small:
        raise RtlError("the shrunk job was wrong before but is right now: try q8mm trace, or another --seed")
    print(f"Passed: {run.reference.verdict} in {describe(found.job)}")


def given_job() -> saved.SavedJob:
    """For a replay bench."""
    if _JOB_VARIABLE not in os.environ:
        raise ValueError("this bench needs a saved job: run it as q8mm-sim --replay FILE")
    return saved.load(os.environ[_JOB_VARIABLE])


def _shrink_quickly(
    found: saved.SavedJob, config: Config, sources: Sources, reference: Reference
) -> saved.SavedJob | None:
    """In the fast simulator, unless the job has a bench's addresses or stalls, which that lacks."""
    if found.placement or found.bench:
        return None
    with closing(Simulator(build_library(config, sources), config)) as simulator:
        driver = drive(simulator, config)
        try:
            actual, _ = driver.execute(found.job)
        except RtlError:
            return None
        shrunk = shrink(
            found.job, actual, lambda part, _: driver.execute(part)[0], driver.config, reference=reference
        )
    return saved.SavedJob(shrunk.job, config, reason=shrunk.origin) if shrunk else None


def _shrink_in_bench(path: Path, run: Run) -> saved.SavedJob | None:
    result = _simulate("shrinking", path, run).folder / SHRUNK_FILE
    return saved.load(result) if result.exists() else None


def _simulate(test: str, path: Path, run: Run) -> Report:
    return simulate(replace(run, tests=f"replay.{test}", env={_JOB_VARIABLE: str(path)}))
