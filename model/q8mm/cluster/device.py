"""`ClusterDevice`: a `Device` whose submissions are Dask tasks."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, KilledWorker

from q8mm.cluster import worker
from q8mm.device.chain import Plan, Step
from q8mm.device.device import Advance, Device, Tensor
from q8mm.device.execution import Execution
from q8mm.device.submission import Submission
from q8mm.errors import Error
from q8mm.formats.operands import Weights
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import RtlPath, users_list
from q8mm.tools.process import usable_cores

logger = logging.getLogger(__name__)

_PIECE_BYTES = 1 << 22  # Dask wants its tasks below 10 MB.
_POLL_SECONDS = 0.005


class ClusterDevice(Device):
    """Matmuls run on `cluster`. Chains of them, whose results stay in one core's memory, run here.

    `workers` is how many submitted matmuls are under way at once. A client that was passed in is left open.
    """

    def __init__(
        self,
        cluster: str | Client,
        config: str | Config | None = None,
        workers: int | None = None,
        *,
        rtl: RtlPath = None,
    ) -> None:
        if not isinstance(cluster, str | Client):
            raise TypeError(f"a cluster is an address or a distributed.Client, not {type(cluster).__name__}")
        if cluster == "":
            raise ValueError("the cluster's address is empty")
        wanted = get_config(config)
        dask: Any = Client  # It has few annotations.
        with ExitStack() as owned, _cluster_errors():
            self._client: Any = cluster
            if isinstance(cluster, str):
                self._client = dask(cluster, set_as_default=False)
                owned.callback(self._client.close)
            threads = sum(self._client.nthreads().values())
            if not threads:
                logger.warning("the cluster has no worker yet, so jobs will wait for one")
            # Twice the threads, so that operands travel while others are simulated.
            super().__init__(
                wanted, max(2 * threads, usable_cores()) if workers is None else workers, rtl=rtl
            )
            self._core = worker.WantedCore(wanted, users_list(rtl) or None, worker.identity(self.rtl_hash))
            self._client.run(worker.admit, self._core)  # One that joins later is checked at its first job.
            self._owned = owned.pop_all()
        self._resident: WeakKeyDictionary[Weights, Any] = WeakKeyDictionary()

    def upload(self, tensor: Tensor) -> Tensor:
        resident = super().upload(tensor)
        with _cluster_errors():
            self._resident[resident] = self._send(resident)
        return resident

    def close(self, *, cancel: bool = False) -> None:
        try:
            super().close(cancel=cancel)
        finally:
            self._resident.clear()
            self._owned.close()

    def _execution(self, plan: Plan, advance: Advance | None) -> Execution:
        return _ClusterExecution(**vars(super()._execution(plan, advance)), start=self._start)

    def _send(self, value: object) -> Any:
        """As tasks, which the scheduler can run again. What is scattered would die with its worker."""
        raw = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        pieces = [
            self._client.submit(bytes, raw[start : start + _PIECE_BYTES], pure=False)
            for start in range(0, len(raw), _PIECE_BYTES)
        ]
        return self._client.submit(worker.assemble, *pieces, pure=False)

    def _start(self, submissions: Sequence[Submission]) -> list[Any]:
        """A Dask future for each. A matmul's operands are sent once, however many parts need them."""
        sent: dict[Step, tuple[Any, Any, bool]] = {}
        for part in (part for submission in submissions for part in submission.parts):
            if part.step not in sent:
                others = {field.name: getattr(part.whole, field.name) for field in fields(part.whole)}
                w = others.pop("w")
                uploaded = w in self._resident
                weights = self._resident[w] if uploaded else self._send(w)
                sent[part.step] = weights, self._send(others), uploaded
        return [
            self._client.submit(
                worker.run_parts, self._core, [(*sent[it.step], it.where) for it in each.parts], pure=False
            )
            for each in submissions
        ]


@dataclass(kw_only=True)
class _ClusterExecution(Execution):
    start: Callable[[Sequence[Submission]], list[Any]]

    def _share(self, submissions: Sequence[Submission]) -> None:
        remote = [submission for submission in submissions if not submission.shared]
        with _cluster_errors():
            tasks = deque(zip(remote, self.start(remote), strict=True))
        try:
            super()._share([submission for submission in submissions if submission.shared])
            while tasks:
                submission, future = tasks[0]
                while not (future.done() or self.abandoned.wait(_POLL_SECONDS)):
                    pass
                if self.abandoned.is_set():
                    raise CancelledError
                with self._saved_on_failure(submission), _cluster_errors():
                    outputs, counters = future.result()
                tasks.popleft()
                for part, output in zip(submission.parts, outputs, strict=True):
                    part.out[...] = output
                self._counted.append((submission.parts[0].core, counters))
                if self.advance:
                    self.advance(submission.macs)
        finally:
            for _, future in tasks:  # A traceback would keep them, and so the workers would go on.
                future.release()


@contextmanager
def _cluster_errors() -> Iterator[None]:
    try:
        yield
    except (KilledWorker, CancelledError, OSError, ImportError) as error:
        raise Error(f"the cluster failed: {type(error).__name__}: {error}") from error
