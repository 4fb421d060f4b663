"""`route`, `matmul` and `describe`, and the device that they share."""

import functools
import logging
import os
import threading
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from math import prod
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm import cpu
from q8mm.device import chain, saved
from q8mm.device.device import Device
from q8mm.device.expression import Expression
from q8mm.device.job import refusal
from q8mm.device.result import Result
from q8mm.dispatch.policy import Always, Policy, Route, choose_backend, choose_policy
from q8mm.errors import ToolError
from q8mm.formats import QTensor
from q8mm.formats.operands import Weights, check_operands, prepare
from q8mm.formats.quantizer import as_floats
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import get_config
from q8mm.tools.process import usable_cores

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
    output: Any
    """An array of float32, or a `QTensor` if the last stage quantises."""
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
                        f"q8mm has no simulator and uses the CPU: {error}", RuntimeWarning, stacklevel=7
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
    features: Collection[str] = (),
    *,
    backend: str | None = None,
    min_macs: int | None = None,
    policy: Policy | None = None,
    device: Device | None = None,
) -> Route:
    """Where an M×N×K matmul would go that has weights of this format and needs these features."""
    if not isinstance(device, Device | None):
        raise TypeError(f"device must be a q8mm.Device, not {type(device).__name__}")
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
    if reason := refusal(config, format, shape, features):
        if backend == "rtl":
            raise ValueError(reason)
        lacking = [name for name in (format, *features) if name not in (*config.formats, *config.features)]
        return Route("cpu", reason, f"the core lacks {lacking[0]}" if lacking else "too large")
    return chosen


def route(w: Weights, x: QTensor | ArrayLike, **options: Unpack[Options]) -> Route:
    """Where `matmul` would send this, and why. Nothing is built or run."""
    return route_shape(check_operands(w, x), w.format, ["sparse"] * isinstance(w, SparseTensor), **options)


def describe(
    w: Weights,
    x: QTensor | ArrayLike | Expression[Any],
    *,
    sums: ArrayLike | Expression[Any] | None = None,
    save: saved.JobPath | None = None,
    **options: Unpack[Options],
) -> Expression[Outcome]:
    """A matmul to which stages can be added. Its `.run()` goes where its largest matmul would."""
    if not isinstance(x, Expression):
        x = x if isinstance(x, QTensor) else as_floats(x)
        route(w, x, **options)  # Refuses before the quantiser takes any memory.
    return Expression.of(w, x, sums, lambda expression: _run(expression, save, options))


def dispatch(
    w: Weights,
    x: QTensor | ArrayLike,
    *,
    sums: ArrayLike | None = None,
    save: saved.JobPath | None = None,
    **options: Unpack[Options],
) -> Outcome:
    """`matmul`, with the route that it took and what the RTL reported."""
    x = x if isinstance(x, QTensor) else as_floats(x)
    chosen = route(w, x, **options)
    if chosen.backend == "rtl" or sums is not None or save is not None or isinstance(w, SparseTensor):
        return describe(w, x, sums=sums, save=save, **options).run()
    # An expression would cost a small matmul as much again as the matmul itself.
    xq, shape = prepare(w, x)
    _log((len(xq), *w.shape), w.format, chosen)
    return Outcome(cpu.matmul(w, xq).reshape(shape), chosen, None)


def _log(sizes: tuple[int, ...], format: str, chosen: Route) -> None:
    logger.info("%d×%d×%d %s goes to %s: %s", *sizes, format, chosen.backend, chosen.reason)


def _route_all(nodes: list[Expression[Any]], options: Options) -> Route:
    """The largest matmul decides, unless the core cannot run one of the others."""
    largest, *others = sorted(nodes, key=lambda node: prod(node.sizes), reverse=True)
    chosen = route_shape(largest.sizes, largest.w.format, chain.needed_features(largest), **options)
    if chosen.backend == "rtl":
        for node in others:
            anyway: Options = {**options, "policy": Always(), "min_macs": None}
            other = route_shape(node.sizes, node.w.format, chain.needed_features(node), **anyway)
            if other.backend == "cpu":
                return other
    return chosen


def _run(expression: Expression[Any], save: saved.JobPath | None, options: Options) -> Outcome:
    nodes = chain.in_order(expression)
    chosen = _route_all(nodes, options)
    device = options.get("device")
    if chosen.backend == "rtl" and device is None:
        shared = _shared()
        if shared.device is None:
            shared.open(required=choose_backend(options.get("backend")) == "rtl")
            chosen = _route_all(nodes, options)  # Now by the core's own registers.
        device = shared.device
    _log(expression.sizes, expression.w.format, chosen)
    if chosen.backend == "rtl" and device is not None:
        result = device.evaluate(expression, save=save)
        return Outcome(result.output, chosen, result)
    if save is not None:
        saved.save(save, chain.only_job(expression), device.config if device else None)
    return Outcome(chain.on_cpu(expression), chosen, None)


def matmul(
    w: Weights,
    x: QTensor | ArrayLike,
    *,
    sums: ArrayLike | None = None,
    save: saved.JobPath | None = None,
    **options: Unpack[Options],
) -> NDArray[np.float32]:
    """`x @ w.T` for `x` of shape (K,), (M, K) or (..., M, K). The bits are the same on either backend.

    It continues from `sums` if they are given. `save` also writes the job to a file, which
    `q8mm-sim --replay` runs.
    """
    output: NDArray[np.float32] = dispatch(w, x, sums=sums, save=save, **options).output
    return output
