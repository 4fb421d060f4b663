"""`Device`: matmuls and their fused stages on the RTL."""

import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from types import TracebackType
from typing import Any, Self, TypeVar

from numpy.typing import ArrayLike

from q8mm.device import chain, saved
from q8mm.device.builds import Builds
from q8mm.device.driver import Driver
from q8mm.device.execution import Advance, Execution
from q8mm.device.expression import Expression
from q8mm.device.failures import keep
from q8mm.device.job import Job, refusal
from q8mm.device.pool import CorePool, Uploads
from q8mm.device.port import Port
from q8mm.device.result import Result
from q8mm.errors import Error, RtlError
from q8mm.formats import QTensor
from q8mm.formats.operands import Weights
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import Config, get_config, whole_number
from q8mm.simulator.sources import RtlPath
from q8mm.tools.progress import progress

__all__ = ["Advance", "Device"]

Tensor = TypeVar("Tensor", QTensor, SparseTensor)

# A matmul of this many MACs takes seconds. One with few activation rows takes as long as one with this many.
_LONG_MACS = 1 << 31
_LEAST_ROWS = 8


class Device:
    """Up to `workers` cores of one configuration. Any thread may use it.

    The cores are simulated from `rtl`, the file list of a core or a unit, unless `open_port` supplies them.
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
        self.workers = whole_number("workers", workers)
        if self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {workers}")
        self._rtl = rtl
        self._cores = Builds(wanted, rtl) if open_port is None else lambda: Driver(open_port(), wanted)
        self.rtl_hash = self._cores.sources.hash if isinstance(self._cores, Builds) else "unknown"
        self._uploads: Uploads = {}
        self._upload_keys = itertools.count()
        self._pool = CorePool(self._cores, self.workers, self._uploads)
        self._closed = False
        self._abandoned = threading.Event()
        with self._pool.borrow() as core:
            self.config = core.config

    @property
    def build(self) -> str:
        """That of the simulator which runs the next job: `plain` or `guided`."""
        return self._cores.kind if isinstance(self._cores, Builds) else "unknown"

    def run(
        self,
        w: Weights,
        x: QTensor | ArrayLike,
        *,
        sums: ArrayLike | None = None,
        advance: Advance | None = None,
        save: saved.JobPath | None = None,
    ) -> Result:
        """`x @ w.T` on the RTL, continuing from `sums` if they are given.

        A long one shows a progress bar, unless `advance` takes its place. `save` first writes the job to a
        file. A job on which the core fails is saved in any case.
        """
        return self.evaluate(self.matmul(w, x, sums=sums), advance=advance, save=save)

    def run_many(
        self,
        items: Iterable[tuple[Weights, QTensor | ArrayLike] | Expression[Any]],
        *,
        advance: Advance | None = None,
    ) -> Result:
        """Run pairs `(w, x)` and expressions through the core's queue. `.output` lists their outputs."""
        expressions = []
        for index, item in enumerate(items):
            try:
                match item:
                    case Expression():
                        expressions.append(item)
                    case (w, x):
                        expressions.append(self.matmul(w, x))
                    case _:
                        raise TypeError(f"this {type(item).__name__} is no expression and no pair (w, x)")
            except (TypeError, ValueError) as error:
                error.args = (f"item {index}: {error}",)
                raise
        return self._with_progress(self._plan(expressions), advance, f"{len(expressions)} matmuls")

    def run_undivided(self, jobs: Sequence[Job], advance: Advance) -> Result:
        """Run plain jobs that are already parts of a cut, as they are, on one core and in one queue."""
        plan = self._plan([self.matmul(job.w, job.x) for job in jobs])
        plan.divisible = False
        return self._execute(plan, advance)

    def submit(
        self,
        w: Weights,
        x: QTensor | ArrayLike,
        *,
        sums: ArrayLike | None = None,
        advance: Advance | None = None,
    ) -> Future[Result]:
        """Like `run`, but in the background. Bad arguments raise at once; a float `x` may then change."""
        plan = self._plan([self.matmul(w, x, sums=sums)])
        return self._own_pool().requests.submit(lambda: _single(self._execute(plan, advance)))

    def matmul(
        self,
        w: Weights,
        x: QTensor | ArrayLike | Expression[Any],
        *,
        sums: ArrayLike | Expression[Any] | None = None,
    ) -> Expression[Result]:
        """Describe a matmul, to which stages can be added. Its `.run()` runs it here."""
        needed = chain.needed_features(w, sums)
        return Expression.of(w, x, sums, self.evaluate, lambda sizes: self._require(w, sizes, needed))

    def array(self, x: ArrayLike) -> Expression[Result]:
        """Describe floats in device memory, to which stages can be added or which a matmul can take."""
        return Expression.of_floats(x, self.evaluate, lambda sizes: self._require(None, sizes))

    def evaluate(
        self,
        expression: Expression[Any],
        *,
        advance: Advance | None = None,
        save: saved.JobPath | None = None,
    ) -> Result:
        """Run an expression, wherever it was described."""
        plan = self._plan([expression])
        if save is not None:
            saved.save(save, chain.only_job(expression), self.config, rtl_hash=self.rtl_hash)
        return _single(self._with_progress(plan, advance, "×".join(map(str, expression.sizes))))

    def upload(self, tensor: Tensor) -> Tensor:
        """A copy that stays in device memory for as long as it lives, for many jobs to use."""
        if not isinstance(tensor, QTensor | SparseTensor):
            raise TypeError(f"upload takes quantised or compressed weights, not {type(tensor).__name__}")
        data = tensor.data.copy()
        data.setflags(write=False)
        resident = replace(tensor, data=data)
        key = next(self._upload_keys)
        self._uploads[key] = data
        weakref.finalize(resident, self._uploads.pop, key)
        return resident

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
        return f"{type(self).__name__}({self.config.name!r}, workers={self.workers}, RTL {self.rtl_hash})"

    def _require_open(self) -> None:
        if self._closed:
            raise Error("the device is closed")

    def _require(
        self, w: Weights | None, sizes: tuple[int, int, int], features: Collection[str] = ()
    ) -> None:
        self._require_open()
        if refused := refusal(self.config, None if w is None else w.format, sizes, features):
            raise ValueError(refused.reason)

    def _own_pool(self) -> CorePool:
        if self._pool.pid != os.getpid():
            self._pool = CorePool(self._cores, self.workers, self._uploads)
        return self._pool

    def _advise(self, job: Job, error: RtlError) -> str:
        return keep(job, self.config, rtl=self._rtl, rtl_hash=self.rtl_hash, reason=str(error))

    def _plan(self, expressions: Sequence[Expression[Any]]) -> chain.Plan:
        self._require_open()
        plan = chain.Plan(expressions, self.config)
        for node in plan.nodes:
            self._require(node.w, node.sizes, chain.needed_features(node.w, node.sums))
        return plan

    def _with_progress(self, plan: chain.Plan, advance: Advance | None, what: str) -> Result:
        sizes = (node.sizes for node in plan.nodes)
        long = advance is None and sum(max(m, _LEAST_ROWS) * n * k for m, n, k in sizes) >= _LONG_MACS
        with progress(f"simulating {what}", plan.macs) if long else nullcontext(advance) as advance:
            return self._execute(plan, advance)

    def _execution(self, plan: chain.Plan, advance: Advance | None) -> Execution:
        pool = self._own_pool()
        return Execution(plan, self.config, pool, self.workers, self._abandoned, advance, self._advise)

    def _execute(self, plan: chain.Plan, advance: Advance | None) -> Result:
        started = time.perf_counter()
        values, counters, jobs = self._execution(plan, advance).run()
        return Result(
            output=plan.outputs(values),
            macs=plan.macs,
            counters=counters,
            jobs=jobs,
            config=self.config,
            rtl_hash=self.rtl_hash,
            wall_seconds=time.perf_counter() - started,
        )


def _single(result: Result) -> Result:
    return replace(result, output=result.output[0])
