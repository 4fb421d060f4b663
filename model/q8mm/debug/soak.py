"""Random jobs and queues on several threads, under stalls, bus errors, aborts and resets."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

import numpy as np
import psutil
from numpy.random import Generator

from q8mm.debug.mismatch import explain, mode_words
from q8mm.debug.random_jobs import Drawn, random_start
from q8mm.device.descriptor import Descriptor, pack
from q8mm.device.driver import Counters, Driver, JobError
from q8mm.device.job import Job, Output
from q8mm.device.unit import AnyDriver, UnitDriver, drive
from q8mm.errors import RtlError
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config
from q8mm.simulator.simulator import Simulator

MOST_GROWTH = 16 << 20
"""Bytes by which the process may grow once it is warm."""

_ROUND_JOBS = 25  # On one core, which keeps whatever each job leaves in it.
_DISTURBANCES = ("read_error", "write_error", "aborted", "reset")
_DISTURBED_SHARE, _DISTURBED_QUEUES = 0.25, 0.8

Save = Callable[[Job, Config, str], str]
"""Keeps a job that failed for a reason, and tells how to replay it."""


@dataclass
class Tally:
    jobs: int = 0
    cycles: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    """Jobs by format, feature and disturbance."""
    failures: list[str] = field(default_factory=list)
    resident: list[int] = field(default_factory=list)
    """The process's bytes in memory after each round."""

    @property
    def growth(self) -> int:
        """From the second quarter of the run to the last. Medians, since a large job comes and goes."""
        quarter = len(self.resident) // 4
        if not quarter:
            return 0
        return int(np.median(self.resident[-quarter:]) - np.median(self.resident[quarter : 2 * quarter]))


@dataclass(frozen=True)
class Soak:
    library: Path
    config: Config
    seed: int
    save: Save
    reference: Reference = GGML
    tally: Tally = field(default_factory=Tally)
    _stop: threading.Event = field(default_factory=threading.Event)

    def run(self, jobs: int, threads: int, advance: Callable[[float], None] = lambda _: None) -> Tally:
        """The jobs depend on the seed and not on `threads`. The first failure ends the run."""
        total, lock = self.tally, threading.Lock()
        firsts = iter(range(0, jobs, _ROUND_JOBS))

        def work() -> None:
            try:
                while not self._stop.is_set() and (first := next(firsts, None)) is not None:
                    tally = self._round(first, min(_ROUND_JOBS, jobs - first))
                    with lock:
                        total.jobs += tally.jobs
                        total.cycles += tally.cycles
                        total.counts += tally.counts
                        total.failures += tally.failures
                        total.resident.append(psutil.Process().memory_info().rss)
                    advance(tally.jobs)
            except BaseException:
                self._stop.set()
                raise

        with ThreadPoolExecutor(threads, thread_name_prefix="q8mm-soak") as pool:
            try:
                for done in [pool.submit(work) for _ in range(threads)]:
                    done.result()
            finally:
                self._stop.set()
        return total

    def _round(self, first: int, jobs: int) -> Tally:
        rng, tally, config = np.random.default_rng((self.seed, first)), Tally(), self.config
        latencies = () if config.dram else ("read_latency", "write_latency")
        config = replace(
            config,
            **{name: rng.choice((1, 5, getattr(config, name))) for name in latencies},
            outstanding=rng.choice((2, config.outstanding, config.outstanding)),
            bandwidth=float(rng.choice((0.6, config.bandwidth, config.bandwidth))),
        )
        stall, seed = float(rng.choice((0, 0.1, 0.5))), int(rng.integers(1 << 32))
        with closing(Simulator(self.library, config, stall=stall, seed=seed)) as simulator:
            driver = drive(simulator, config)
            while tally.jobs < jobs and not self._stop.is_set():
                in_range = self.reference.tolerance is not None
                drawn = random_start(rng, driver.config, jobs - tally.jobs, in_range=in_range)
                start, number = _Start(rng, simulator, driver, self.reference, drawn), first + tally.jobs
                tally.jobs += len(drawn)
                for each in drawn:
                    marks = {"stalled": stall, "queued": start.queued, "dependent": each.adds is not None}
                    tally.counts.update([*_kinds(each.job), *filter(marks.get, marks)])
                try:
                    clean = start.run()
                    tally.cycles += clean.cycles
                    share = _DISTURBED_QUEUES if start.queued else _DISTURBED_SHARE
                    # Again, now that its length is known. The next shows whether the core has recovered.
                    if start.has_work and tally.jobs < jobs and rng.random() < share:
                        tally.counts[f"{start.disturb(clean)}{' in a queue' * start.queued}"] += 1
                except RtlError as error:
                    self._stop.set()
                    place = f", at {start.suspect} in a queue of {len(drawn)}" * start.queued
                    reason = (
                        f"job {number + start.suspect} of seed {self.seed}{place}, "
                        f"on {driver.config.name} with stall {stall}: {error}"
                    )
                    advice = self.save(start.jobs[start.suspect], driver.config, reason)
                    tally.failures.append(f"{reason}\n{advice}")
        return tally


def _kinds(job: Job) -> list[str]:
    return mode_words(job) if job.stream else [job.w.format, *mode_words(job)]


class _Start:
    """One job through the registers, or several through the queue."""

    def __init__(
        self,
        rng: Generator,
        simulator: Simulator,
        driver: AnyDriver,
        reference: Reference,
        drawn: list[Drawn],
    ) -> None:
        self._rng, self._simulator, self._driver, self._reference = rng, simulator, driver, reference
        self._drawn = drawn
        self.jobs = [each.job for each in drawn]
        self.queued = len(drawn) > 1
        self.has_work = any(prod(job.shape[: 2 if job.stream else 3]) for job in self.jobs)
        self.suspect = 0
        """The job that a failure is laid to."""

    def run(self) -> Counters:
        if isinstance(self._driver, UnitDriver):
            output, counters = self._driver.execute(self.jobs[0])
            self._check([output], "")
            return counters
        self._attempt(self._driver, None, Counters())
        return self._driver.counters()

    def disturb(self, clean: Counters) -> str:
        """Spoil it somewhere along its way, and return how it ended. Only `reset` resets the core."""
        if isinstance(self._driver, UnitDriver):  # It has no bus, and nothing to abort with.
            self._driver.start(self.jobs[0], self.jobs[0].new_output())
            self._simulator.wait(int(self._rng.integers(clean.cycles)))
            self._simulator.reset()
            return "reset"
        kind = str(self._rng.choice([*_DISTURBANCES, *["bad_descriptor"] * self.queued]))
        if self._attempt(self._driver, kind, clean):
            return kind
        if kind != "aborted":
            raise RtlError(f"an injected {kind} was not reported")
        return "aborted too late"

    def _attempt(self, driver: Driver, kind: str | None, clean: Counters) -> bool:
        """Whether it ended early. Every job that the core counts as done must be right, even then."""
        count, early = len(self.jobs), False
        with ExitStack() as attached:
            placed = [attached.enter_context(driver.placed(job)) for job in self.jobs]
            descriptors = self._linked([descriptor for descriptor, _ in placed])
            bad = int(self._rng.integers(count)) if kind == "bad_descriptor" else None
            if bad is not None:
                descriptors[bad] = replace(descriptors[bad], after=bad + 1)
            elif kind in ("read_error", "write_error"):
                beats = clean.write_beats if kind == "write_error" else clean.read_beats
                self._simulator.inject_error(
                    write=kind == "write_error", after=int(self._rng.integers(beats))
                )
            if self.queued:
                queue = attached.enter_context(driver.memory.placed(pack(descriptors)))
                driver.start_queue(queue.address, count)
            else:
                driver.start(*descriptors)
            try:
                if kind in ("aborted", "reset"):
                    self._simulator.wait(int(self._rng.integers(clean.cycles)))
                    if kind == "reset":
                        self._simulator.reset()
                        return True
                    driver.abort()
                driver.wait(*descriptors)
                driver.finish()
            except RtlError as error:
                with suppress(RtlError):  # After a failed assertion the registers may not answer.
                    self.suspect = min(driver.jobs_done(), count - 1) if self.queued else 0
                if not (isinstance(error, JobError) and error.name == kind):
                    raise RtlError(f"in place of {kind}, {error}") if kind else error from None
                early = True
            done = driver.jobs_done() if self.queued else int(not early)
        # An abort may come between the last job's end and the interrupt.
        possible = [bad] if bad is not None else range(count + (kind == "aborted")) if early else [count]
        if done not in possible:
            raise RtlError(f"the core counts {done} of {count} jobs as done, after {kind or 'no fault'}")
        self._check([output for _, output in placed[:done]], f"after {kind}, " if kind else "")
        return early

    def _linked(self, descriptors: Sequence[Descriptor]) -> list[Descriptor]:
        return [
            replace(
                own, after=each.after, addend=own.addend if each.adds is None else descriptors[each.adds].y
            )
            for own, each in zip(descriptors, self._drawn, strict=True)
        ]

    def _check(self, outputs: Sequence[Output], when: str) -> None:
        for index, output in enumerate(outputs):
            self.suspect = index
            if (source := self._drawn[index].adds) is not None:
                self.jobs[index] = replace(self.jobs[index], addend=outputs[source])
            if report := explain(self.jobs[index], output, self._driver.config, self._reference):
                raise RtlError(f"{when}{report}")
