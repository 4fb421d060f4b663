"""One plan's run on a device's cores: who takes which submission, and the tally."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field

from q8mm.device.chain import Plan, Values
from q8mm.device.cut import side_by_side
from q8mm.device.driver import Counters
from q8mm.device.job import Job
from q8mm.device.pool import CorePool
from q8mm.device.submission import Submission, rounds
from q8mm.errors import RtlError
from q8mm.simulator.config import Config

Advance = Callable[[float], None]
"""Is called with each further amount of MACs that is done."""


@dataclass
class Execution:
    plan: Plan
    config: Config
    pool: CorePool
    workers: int
    abandoned: threading.Event
    advance: Advance | None
    advise: Callable[[Job, RtlError], str]
    """Saves a job that failed, and says how to replay it."""
    _counted: list[tuple[int, Counters]] = field(default_factory=list)
    _given_up: threading.Event = field(default_factory=threading.Event)

    def run(self) -> tuple[Values, Counters, int]:
        """The output of each step, what the cores counted, and how many jobs they ran."""
        values, counters, jobs = Values(), Counters(), 0
        for submissions in rounds(self.plan, self.config, values):
            self._share(submissions)
            counters += side_by_side(self._counted)
            self._counted.clear()
            jobs += sum(len(submission.parts) for submission in submissions)
        return values, counters, jobs

    def _share(self, submissions: Sequence[Submission]) -> None:
        if len(submissions) == 1 or self.workers == 1:
            for submission in submissions:
                self._on_a_core(submission)
            return
        threads = ThreadPoolExecutor(self.workers, thread_name_prefix="q8mm-part")
        try:
            for done in as_completed([threads.submit(self._on_a_core, each) for each in submissions]):
                done.result()
        except BaseException:
            self._given_up.set()
            raise
        finally:
            threads.shutdown(cancel_futures=True)

    def _on_a_core(self, submission: Submission) -> None:
        macs, reported = submission.macs, 0.0

        def on_progress(share: float) -> None:
            nonlocal reported
            if self._given_up.is_set() or self.abandoned.is_set():
                raise CancelledError
            if self.advance:
                self.advance((share - reported) * macs)
            reported = share

        with self._saved_on_failure(submission), self.pool.borrow() as core:
            self._counted.append((submission.parts[0].core, submission.run(core, on_progress)))

    @contextmanager
    def _saved_on_failure(self, submission: Submission) -> Iterator[None]:
        try:
            yield
        except RtlError as error:
            if error.job is None:
                error.advice = f"A queue of {len(submission.parts)} jobs failed, but each passes alone."
                raise
            part = submission.parts[error.job]
            error.item, error.advice = part.step.item, self.advise(part.job(), error)
            if self.plan.steps[1:]:
                item = f" of item {error.item}" if self.plan.results[1:] else ""
                shape = "×".join(map(str, part.work.shape))
                error.advice = f"It failed in the {shape} {part.whole.w.format} job{item}. {error.advice}"
            raise
