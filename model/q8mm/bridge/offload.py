"""Which of a program's matmuls we take, and running them on the RTL or with a Python function."""

import functools
import itertools
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

from q8mm.bridge.compressor import Compressor
from q8mm.bridge.op import Op
from q8mm.bridge.parts import split
from q8mm.bridge.protocol import Message, SharedMemory
from q8mm.bridge.report import Tally
from q8mm.debug.mismatch import explain
from q8mm.device import saved
from q8mm.device.device import Device
from q8mm.device.failures import keep
from q8mm.device.job import Job, Output
from q8mm.device.result import Result
from q8mm.dispatch.policy import choose_policy
from q8mm.errors import Error, RtlError
from q8mm.reference import Arithmetic, Comparison, Reference
from q8mm.simulator.config import WEIGHT_FORMATS
from q8mm.simulator.sources import RtlPath

_REMEMBERED_OPS = 4096


@dataclass(frozen=True)
class Settings:
    backend: str | Arithmetic
    """`auto`, `rtl` or `cpu`, or arithmetic that takes the place of the RTL."""
    min_macs: int | None = None
    reference: Reference | None = None
    """To compare every job with."""
    capture: Path | None = None
    """A folder in which to save every job."""
    rtl: RtlPath = None
    """The device's file list, for the command that replays a wrong job."""
    sparse: bool = False
    """Compress each matrix that gains by it."""
    observe: Callable[[str, Job, Output], None] | None = None
    """Is called with the name of the weights, each job and its output."""


class Offloader:
    """Any thread may use it. `auto` and `rtl` need a device. With one, no backend takes what it could not."""

    def __init__(self, device: Device | None, settings: Settings) -> None:
        self.device = device
        self.settings = settings
        self.tally = Tally(device.config.peak_macs if device else 0)
        self.compressor = Compressor()
        self._policy = choose_policy(None, settings.min_macs) if settings.backend == "auto" else None
        formats = device.config.formats if device else WEIGHT_FORMATS
        self._obstacle = functools.lru_cache(_REMEMBERED_OPS)(lambda op: op.obstacle(formats))
        self._objection = functools.lru_cache(_REMEMBERED_OPS)(self._ask_policy)
        self._cancelled = threading.Event()
        self._threads = ThreadPoolExecutor(thread_name_prefix="q8mm-op")
        self._numbers = itertools.count()
        if settings.sparse and device and "sparse" not in device.config.features:
            raise ValueError(f"the core ({device.config.name}) lacks the feature sparse")
        if settings.capture:
            settings.capture.mkdir(parents=True, exist_ok=True)
            if any(settings.capture.glob(f"*{saved.SUFFIX}")):
                raise ValueError(f"{settings.capture} already holds saved jobs: choose another folder")

    def takes(self, op: Op) -> bool:
        return not (self._obstacle(op) or self._objection(op))

    def count_on_cpu(self, message: Message) -> None:
        op = message.op
        self.tally.add_on_cpu(op, message.name)
        if op.is_matmul or op.macs:
            obstacle = self._obstacle(op)
            objection = None if obstacle else self._objection(op)
            self.tally.add_declined(op, obstacle or objection or "the program chose the CPU", bool(objection))

    def compute(self, messages: Sequence[Message], memory: SharedMemory) -> bool:
        """Write the results of independent ops to `memory`. False if the program sent a declined one."""
        if not all(self.takes(message.op) for message in messages):
            return False
        operands = [memory.operands(message) for message in messages]
        parts = [split(message.op, each) for message, each in zip(messages, operands, strict=True)]
        jobs = [
            [self._prepared(part.job, message.name) for part in own]
            for message, own in zip(messages, parts, strict=True)
        ]
        # Each op starts the core by itself, so its cycles are the same beside others as alone.
        started = time.perf_counter()
        side_by_side = self.device and self.device.workers > 1
        others = [self._threads.submit(self._run, own) for own in jobs[1:]] if side_by_side else []
        try:
            results = [self._run(own) for own in jobs[: len(jobs) - len(others)]]
        finally:
            wait(others)  # They read the shared memory.
        results += (other.result() for other in others)
        self.tally.add_seconds(time.perf_counter() - started if self.device else 0)
        for message, own_jobs, (outputs, result) in zip(messages, jobs, results, strict=True):
            for job, output in zip(own_jobs, outputs, strict=True):
                self._examine(job, output, message.name)
            self.tally.add_taken(message.op, own_jobs, result)
        for message, each, own, (outputs, _) in zip(messages, operands, parts, results, strict=True):
            y = each.y.reshape(-1, message.op.y_shape[-1])
            if message.op.has_experts:
                y.fill(0)
            for part, output in zip(own, outputs, strict=True):
                y[part.rows] = output
        return True

    def cancel(self) -> None:
        """Give up the jobs that are running."""
        self._cancelled.set()

    def _run(self, jobs: list[Job]) -> tuple[list[Output], Result | None]:
        if isinstance(backend := self.settings.backend, Arithmetic):
            return [backend.output(job) for job in jobs], None
        assert self.device is not None
        result = self.device.run_many([(job.w, job.x) for job in jobs], advance=self._heed_cancel)
        return result.output, result

    def _prepared(self, job: Job, name: str) -> Job:
        if self.settings.sparse:
            job = replace(job, w=self.compressor.smaller_of(job.dense_w()))
        if folder := self.settings.capture:
            path = folder / f"{next(self._numbers):06}-{re.sub(r'[^A-Za-z0-9.]+', '_', name)}{saved.SUFFIX}"
            config, rtl_hash = (self.device.config, self.device.rtl_hash) if self.device else (None, None)
            saved.save(path, job, config, rtl_hash=rtl_hash)
        return job

    def _examine(self, job: Job, output: Output, name: str) -> None:
        if self.settings.observe:
            self.settings.observe(name, job, output)
        if not (reference := self.settings.reference):
            return
        if not (device := self.device):
            if not (comparison := Comparison(job, output, reference)):
                raise Error(f"wrong result for {name!r}: {comparison}")
        elif reason := explain(job, output, device.config, reference):
            rtl = self.settings.rtl
            advice = keep(
                job, device.config, rtl=rtl, reference=reference, rtl_hash=device.rtl_hash, reason=reason
            )
            raise RtlError(f"wrong result for {name!r}: {reason}\n{advice}")

    def _heed_cancel(self, _: float) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def _ask_policy(self, op: Op) -> str | None:
        if not self._policy:
            return "backend=cpu" if self.settings.backend == "cpu" else None
        route = self._policy.decide(*op.job_shape, op.w_type)
        return None if route.backend == "rtl" else route.cause
