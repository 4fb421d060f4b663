"""Which of a program's matmuls go to the RTL, and running them there."""

import functools
import itertools
import re
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from pathlib import Path

from q8mm.bridge.compressor import Compressor
from q8mm.bridge.protocol import Message, Op, SharedMemory
from q8mm.bridge.report import Tally
from q8mm.debug.mismatch import explain
from q8mm.device.device import Device
from q8mm.device.failures import keep
from q8mm.device.job import Job
from q8mm.device.result import Result
from q8mm.device.saved import SUFFIX
from q8mm.dispatch.policy import Always, choose_backend, choose_policy
from q8mm.dispatch.router import Need, Router
from q8mm.errors import RtlError
from q8mm.formats import BLOCK, FORMATS, QTensor
from q8mm.formats.operands import Activations
from q8mm.simulator.config import WEIGHT_FORMATS
from q8mm.simulator.sources import RtlPath

_REMEMBERED_OPS = 4096


@dataclass(frozen=True)
class Options:
    backend: str | None = None
    min_macs: int | None = None
    verify: bool = False
    """Compare every job with the golden model."""
    capture: Path | None = None
    """A folder in which to save every job."""
    rtl: RtlPath = None
    """The device's file list, for the command that replays a wrong job."""
    sparse: bool = False
    """Compress each matrix that gains by it."""


class Offloader:
    """Any thread may use it. Only the backend `cpu` does without a device."""

    def __init__(self, device: Device | None, options: Options) -> None:
        self.device = device
        self.options = options
        self.backend = choose_backend(options.backend) if device else "cpu"
        self.tally = Tally(device.config.macs_per_cycle if device else 0)
        self._policy = Always() if self.backend == "rtl" else choose_policy(None, options.min_macs)
        self._declines = functools.lru_cache(_REMEMBERED_OPS)(self._cause_to_decline)
        self._cancelled = threading.Event()
        self._numbers = itertools.count()
        self.compressor = Compressor()
        if options.sparse and device and "sparse" not in device.config.features:
            raise ValueError(f"the core ({device.config.name}) lacks the feature sparse")
        if options.capture:
            options.capture.mkdir(parents=True, exist_ok=True)
            if any(options.capture.glob(f"*{SUFFIX}")):
                raise ValueError(f"{options.capture} already holds saved jobs: choose another folder")

    def takes(self, op: Op) -> bool:
        return self._declines(op) is None

    def count_declined(self, op: Op) -> None:
        self.tally.add_declined(op, self._declines(op) or "the program chose the CPU")

    def compute(self, message: Message, memory: SharedMemory) -> bool:
        """Write the op's result to `memory`. False is for a program that sends what was declined."""
        op = message.op
        if not self.takes(op):
            return False
        operands = memory.operands(message)
        spec = FORMATS[op.w_type]
        outer, inner = op.w_shape[:2]
        # Each matrix of w serves a run of neighbours along both batch axes.
        groups = outer, op.y_shape[0] // outer, inner, op.y_shape[1] // inner, op.y_shape[2], -1
        xs, ys = operands.x.reshape(groups), operands.y.reshape(groups)
        results = []
        for i, j in itertools.product(range(outer), range(inner)):
            w = QTensor(spec, operands.w[i, j])
            x = xs[i, :, j]
            given = Activations(w, x if op.x_type == "f32" else QTensor(spec.activation, x))
            xq, y_shape = given.quantized(), given.result_shape
            results.append(self._run(Job(w, xq), message.name))
            ys[i, :, j] = results[-1].output.reshape(y_shape)
        self.tally.add_offloaded(op, results)
        return True

    def cancel(self) -> None:
        """Give up the jobs that are running."""
        self._cancelled.set()

    def _run(self, dense: Job, name: str) -> Result:
        assert self.device is not None
        job = replace(dense, w=self.compressor.smaller_of(dense.dense_w())) if self.options.sparse else dense
        path = None
        if folder := self.options.capture:
            path = folder / f"{next(self._numbers):06}-{re.sub(r'[^A-Za-z0-9.]+', '_', name)}{SUFFIX}"
        result = self.device.run(job.w, job.x, advance=self._heed_cancel, save=path)
        if self.options.verify and (difference := explain(dense, result.output, result.config)):
            advice = keep(
                job, result.config, rtl=self.options.rtl, rtl_hash=result.rtl_hash, reason=difference
            )
            raise RtlError(f"wrong result for {name!r}: {difference}\n{advice}")
        if "sparse" in job.features:
            self.tally.add_sparse_job()
        return result

    def _heed_cancel(self, _: float) -> None:
        if self._cancelled.is_set():
            raise CancelledError

    def _cause_to_decline(self, op: Op) -> str | None:
        if op.operation != "MUL_MAT":
            return f"the core lacks {op.operation}"
        if op.w_type not in WEIGHT_FORMATS:
            return f"the core lacks {op.w_type}"
        if op.x_type not in ("f32", FORMATS[op.w_type].activation.name):
            return f"{op.x_type} activations"
        if not op.macs:
            return "empty"
        if not op.whole_rows or op.w_shape[-1] % BLOCK:
            return "broken rows"
        backend = "cpu" if self.backend == "cpu" else "auto"
        router = Router(backend=backend, policy=self._policy, device=self.device)
        route = router.predict(Need(op.job_shape, op.w_type))
        return None if route.backend == "rtl" else route.cause
