"""`route` and `matmul`, and the device that they share."""

import functools
import logging
import os
import threading
import warnings
from dataclasses import dataclass
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm import golden
from q8mm.device import saved
from q8mm.device.device import Device, usable_cores
from q8mm.device.job import Job, refusal
from q8mm.device.result import Result
from q8mm.dispatch.policy import Policy, Route, choose_backend, choose_policy
from q8mm.errors import ToolError
from q8mm.formats import QTensor
from q8mm.formats.operands import check_operands, prepare
from q8mm.formats.quantizer import as_floats
from q8mm.simulator.config import get_config

logger = logging.getLogger("q8mm.dispatch")

# These choose the shared device, so a change to any of them opens another.
_DEVICE_VARIABLES = ("Q8MM_CONFIG", "Q8MM_RTL", "Q8MM_VERILATOR", "Q8MM_CACHE")


class Options(TypedDict, total=False):
    backend: str | None
    """`auto`, `rtl` or `cpu`. The default is that of `Q8MM_BACKEND`, or else `auto`."""
    min_macs: int | None
    """The threshold of `auto`. The default is that of `Q8MM_MIN_MACS`, or else 2^22."""
    policy: Policy | None
    """Decides for `auto` in place of the threshold."""
    device: Device | None
    """The default is one that is opened on first use, with a worker for each CPU core."""


@dataclass(frozen=True)
class Outcome:
    output: NDArray[np.float32]
    route: Route
    result: Result | None
    """Cycles and more, if the RTL ran."""


class _SharedDevice:
    def __init__(self) -> None:
        self.device: Device | None = None
        self.missing: ToolError | None = None
        self._lock = threading.Lock()

    def open(self, *, required: bool) -> None:
        with self._lock:
            try:
                self.device = self.device or Device(workers=usable_cores())
                self.missing = None
            except ToolError as error:
                if required:
                    raise
                if self.missing is None:
                    warnings.warn(
                        f"q8mm has no simulator and uses the CPU: {error}", RuntimeWarning, stacklevel=4
                    )
                self.missing = error


@functools.lru_cache(maxsize=4)
def _shared_for(*_: object) -> _SharedDevice:
    return _SharedDevice()


def _shared() -> _SharedDevice:
    return _shared_for(*map(os.environ.get, _DEVICE_VARIABLES))


def route_shape(
    shape: tuple[int, int, int],
    format: str,
    *,
    backend: str | None = None,
    min_macs: int | None = None,
    policy: Policy | None = None,
    device: Device | None = None,
) -> Route:
    """Where an M×N×K matmul with weights of this format would go."""
    backend = choose_backend(backend)
    if backend == "auto":
        chosen = choose_policy(policy, min_macs).decide(*shape, format)
    else:
        chosen = Route(backend, f"the backend is set to {backend}", f"backend={backend}")
    if chosen.backend == "cpu":
        return chosen
    if device is None:
        shared = _shared()
        if shared.missing and backend == "auto":
            return Route("cpu", f"there is no simulator: {shared.missing}", "no simulator")
        device = shared.device
    config = device.config if device else get_config()
    if reason := refusal(config, format, shape):
        if backend == "rtl":
            raise ValueError(reason)
        return Route("cpu", reason, "too large" if format in config.formats else f"the core lacks {format}")
    return chosen


def route(w: QTensor, x: QTensor | ArrayLike, **options: Unpack[Options]) -> Route:
    """Where `matmul` would send this, and why. Nothing is built or run."""
    return route_shape(check_operands(w, x), w.format, **options)


def dispatch(
    w: QTensor, x: QTensor | ArrayLike, *, save: saved.JobPath | None = None, **options: Unpack[Options]
) -> Outcome:
    """`matmul`, with the route that it took and what the RTL reported."""
    x = x if isinstance(x, QTensor) else as_floats(x)
    shape = check_operands(w, x)
    chosen = route_shape(shape, w.format, **options)
    device = options.get("device")
    if chosen.backend == "rtl" and device is None:
        shared = _shared()
        if shared.device is None:
            shared.open(required=choose_backend(options.get("backend")) == "rtl")
            chosen = route_shape(shape, w.format, **options)  # Now by the core's own registers.
        device = shared.device
    logger.info("%d×%d×%d %s goes to %s: %s", *shape, w.format, chosen.backend, chosen.reason)
    if chosen.backend == "rtl" and device is not None:
        result = device.run(w, x, save=save)
        return Outcome(result.output, chosen, result)
    xq, out_shape = prepare(w, x)
    if save is not None:
        saved.save(save, Job(w, xq), device.config if device else None)
    return Outcome(golden.matmul(w, xq).reshape(out_shape), chosen, None)


def matmul(
    w: QTensor, x: QTensor | ArrayLike, *, save: saved.JobPath | None = None, **options: Unpack[Options]
) -> NDArray[np.float32]:
    """`x @ w.T` for `x` of shape (K,), (M, K) or (..., M, K). The bits are the same on either backend.

    `save` also writes the job to a file, which `q8mm-sim --replay` runs.
    """
    return dispatch(w, x, save=save, **options).output
