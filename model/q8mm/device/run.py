"""One expression's run on a device's cores: its jobs, their parts, and the tally."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from q8mm.device.chain import evaluate, is_one_job
from q8mm.device.driver import Counters, Driver
from q8mm.device.expression import Expression
from q8mm.device.job import Job, Output, cut
from q8mm.device.pool import CorePool
from q8mm.errors import RtlError
from q8mm.formats import QTensor
from q8mm.formats.blocks import Floats

Advance = Callable[[float], None]
"""Hears of each further amount of MACs done."""


@dataclass
class Run:
    pool: CorePool
    workers: int
    features: tuple[str, ...]
    abandoned: threading.Event
    advance: Advance | None
    advise: Callable[[Job, RtlError], str]
    """Saves a job that failed, and says how to replay it."""
    counters: list[Counters] = field(default_factory=list)
    """Of each job so far."""
    _given_up: threading.Event = field(default_factory=threading.Event)

    def evaluate(self, expression: Expression[Any]) -> Floats | QTensor:
        if is_one_job(expression, self.features):
            return evaluate(expression, self.features, lambda job, _: self.side_by_side(job))
        # Results stay in one core's memory, so that core runs the whole chain.
        with self.pool.borrow() as core, ExitStack() as scratch:

            def execute(job: Job, stays: bool) -> Output:
                y = job.new_output()
                if stays:
                    core.memory.keep(y, scratch=True)
                    scratch.callback(core.memory.release, y)
                for part in cut(*job.shape):
                    self._part(job, y, part, core)
                return y

            return evaluate(expression, self.features, execute)

    def side_by_side(self, job: Job) -> Output:
        """Run a job whose parts need nothing of each other."""
        y = job.new_output()
        parts = list(cut(*job.shape))
        if len(parts) == 1 or self.workers == 1:
            for part in parts:
                self._part(job, y, part)
            return y
        threads = ThreadPoolExecutor(self.workers, thread_name_prefix="q8mm-part")
        try:
            for done in as_completed([threads.submit(self._part, job, y, part) for part in parts]):
                done.result()
        finally:
            self._given_up.set()
            threads.shutdown(cancel_futures=True)
        return y

    @contextmanager
    def saved_on_failure(self, job: Job) -> Iterator[None]:
        try:
            yield
        except RtlError as error:
            error.advice = self.advise(job, error)
            raise

    def _part(self, whole: Job, y: Output, where: tuple[slice, slice], core: Driver | None = None) -> None:
        job = whole.part(*where)
        reported = 0.0

        def on_progress(share: float) -> None:
            nonlocal reported
            if self._given_up.is_set() or self.abandoned.is_set():
                raise CancelledError
            if self.advance:
                self.advance((share - reported) * job.macs)
            reported = share

        with self.saved_on_failure(job), nullcontext(core) if core else self.pool.borrow() as driver:
            _, counters = driver.execute(job, on_progress, whole.output_part(y, *where))
        self.counters.append(counters)
        on_progress(1.0)
