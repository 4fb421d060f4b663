"""`Device`: matmuls on the RTL, cut into jobs that run side by side."""

import operator
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from types import TracebackType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from q8mm.device import saved
from q8mm.device.driver import Counters, Driver
from q8mm.device.failures import keep
from q8mm.device.job import Job, cut, refusal
from q8mm.device.pool import CorePool
from q8mm.device.port import Port
from q8mm.device.result import Result
from q8mm.errors import Error, RtlError
from q8mm.formats import QTensor
from q8mm.formats.operands import check_operands, prepare
from q8mm.formats.quantizer import as_floats
from q8mm.simulator.build import build_library
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import RtlPath, read_sources
from q8mm.tools.progress import progress

Advance = Callable[[float], None]
"""Hears of each further amount of MACs done."""

# A matmul of this many MACs takes seconds. One with few activation rows takes as long as one with this many.
_LONG_MACS = 1 << 31
_LEAST_ROWS = 8


def usable_cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Device:
    """Up to `workers` cores of one configuration. Any thread may use it.

    The cores are simulated from `rtl`, a file list, unless `open_port` supplies them.
    """

    def __init__(
        self,
        config: str | Config | None = None,
        workers: int = 1,
        *,
        rtl: RtlPath = None,
        open_port: Callable[[], Port] | None = None,
    ) -> None:
        wanted = get_config(config)
        self.workers = operator.index(workers)
        if self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self.rtl_hash = "unknown"
        self._rtl = rtl
        if open_port is None:
            sources = read_sources(rtl)
            library = build_library(wanted, sources)
            self.rtl_hash = sources.hash

            def open_port() -> Port:
                return Simulator(library, wanted)

        self._open_core = lambda: Driver(open_port(), wanted)
        self._pool = CorePool(self._open_core, self.workers)
        self._closed = False
        self._abandoned = threading.Event()
        with self._pool.borrow() as core:
            self.config = core.config

    def run(
        self,
        w: QTensor,
        x: QTensor | ArrayLike,
        *,
        advance: Advance | None = None,
        save: saved.JobPath | None = None,
    ) -> Result:
        """`x @ w.T` on the RTL. A long one shows a progress bar, unless `advance` takes its place.

        `save` first writes the job to a file. A job on which the core fails is saved in any case.
        """
        job, shape = self._accept(w, x)
        if save is not None:
            saved.save(save, job, self.config, rtl_hash=self.rtl_hash)
        m, n, k = job.shape
        long = advance is None and max(m, _LEAST_ROWS) * n * k >= _LONG_MACS
        with progress(f"simulating {m}×{n}×{k}", job.macs) if long else nullcontext(advance) as advance:
            return self._run(job, shape, advance)

    def submit(self, w: QTensor, x: QTensor | ArrayLike, *, advance: Advance | None = None) -> Future[Result]:
        """Like `run`, but in the background. Bad arguments raise at once; a float `x` may then change."""
        job, shape = self._accept(w, x)
        return self._own_pool().requests.submit(self._run, job, shape, advance)

    def close(self, *, cancel: bool = False) -> None:
        """Wait for what was submitted, or with `cancel` end it, and free the cores."""
        self._closed = True
        if cancel:
            self._abandoned.set()
        try:
            self._own_pool().close(cancel=cancel)
        except KeyboardInterrupt:
            self.close(cancel=True)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, _: object, __: TracebackType | None) -> None:
        self.close(cancel=kind is not None)

    def __repr__(self) -> str:
        return f"Device({self.config.name!r}, workers={self.workers}, RTL {self.rtl_hash})"

    def _accept(self, w: QTensor, x: QTensor | ArrayLike) -> tuple[Job, tuple[int, ...]]:
        if self._closed:
            raise Error("the device is closed")
        x = x if isinstance(x, QTensor) else as_floats(x)
        sizes = check_operands(w, x)
        if reason := refusal(self.config, w.format, sizes):
            raise ValueError(reason)
        xq, shape = prepare(w, x)
        return Job(w, xq), shape

    def _own_pool(self) -> CorePool:
        if self._pool.pid != os.getpid():
            self._pool = CorePool(self._open_core, self.workers)
        return self._pool

    def _run(self, job: Job, shape: tuple[int, ...], advance: Advance | None) -> Result:
        started = time.perf_counter()
        pool = self._own_pool()
        parts = list(cut(*job.shape))
        y = np.empty(job.shape[:2], np.float32)
        given_up = threading.Event()

        def run_part(rows: slice, columns: slice) -> Counters:
            part = job.part(rows, columns)
            reported = 0.0

            def on_progress(share: float) -> None:
                nonlocal reported
                if given_up.is_set() or self._abandoned.is_set():
                    raise CancelledError
                if advance:
                    advance((share - reported) * part.macs)
                reported = share

            try:
                with pool.borrow() as core:
                    y[rows, columns], counters = core.execute(part, on_progress)
            except RtlError as error:
                error.advice = keep(
                    part, self.config, rtl=self._rtl, rtl_hash=self.rtl_hash, reason=str(error)
                )
                raise
            on_progress(1.0)
            return counters

        if len(parts) == 1 or self.workers == 1:
            counters = [run_part(*part) for part in parts]
        else:
            threads = ThreadPoolExecutor(self.workers, thread_name_prefix="q8mm-part")
            try:
                counters = [
                    done.result() for done in as_completed([threads.submit(run_part, *p) for p in parts])
                ]
            finally:
                given_up.set()
                threads.shutdown(cancel_futures=True)
        return Result(
            output=y.reshape(shape),
            macs=job.macs,
            counters=sum(counters, Counters()),
            jobs=len(parts),
            config=self.config,
            rtl_hash=self.rtl_hash,
            wall_seconds=time.perf_counter() - started,
        )
