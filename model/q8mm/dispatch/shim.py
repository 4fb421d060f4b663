"""`route`, `matmul`, `describe` and `array`. Each checks, converts and routes its operands once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm import cpu
from q8mm.device import chain, saved
from q8mm.device.device import Device
from q8mm.device.expression import Expression
from q8mm.device.job import Job
from q8mm.device.opaque import Opaque
from q8mm.device.result import Result
from q8mm.dispatch.route import Route
from q8mm.dispatch.router import Need, Options, Router
from q8mm.formats import QTensor
from q8mm.formats.operands import Activations, Weights


@dataclass(frozen=True, eq=False)
class Outcome(Opaque):
    _values = ".output"

    output: Any
    """An array of float32, or a `QTensor` if the last stage quantises."""
    route: Route
    result: Result | None
    """Cycles and more, if the RTL ran."""


def route(w: Weights, x: QTensor | ArrayLike, **options: Unpack[Options]) -> Route:
    """Where `matmul` would send this, and why. Nothing is built or run."""
    return Router(**options).predict(_need(Activations(w, x).sizes, w, None))


def describe(
    w: Weights,
    x: QTensor | ArrayLike | Expression[Any],
    *,
    sums: ArrayLike | Expression[Any] | None = None,
    save: saved.JobPath | None = None,
    **options: Unpack[Options],
) -> Expression[Outcome]:
    """A matmul to which stages can be added. Its `.run()` goes where its largest matmul would."""
    router = Router(**options)
    return Expression.of(w, x, sums, _runner(router, save), lambda sizes: router.check(_need(sizes, w, sums)))


def array(
    x: ArrayLike, *, save: saved.JobPath | None = None, **options: Unpack[Options]
) -> Expression[Outcome]:
    """Floats to which stages can be added, or which `describe` can take."""
    router = Router(**options)
    return Expression.of_floats(
        x, _runner(router, save), lambda sizes: router.check(_need(sizes, None, None))
    )


def _runner(router: Router, save: saved.JobPath | None) -> Callable[[Expression[Any]], Outcome]:
    def run(expression: Expression[Any]) -> Outcome:
        nodes = reversed(chain.own_work([expression]).values())
        needs = [_need(node.sizes, node.w, node.sums) for node in nodes]
        return _run(expression, router, *router.settle(*needs), save)

    return run


def dispatch(
    w: Weights,
    x: QTensor | ArrayLike,
    *,
    sums: ArrayLike | None = None,
    save: saved.JobPath | None = None,
    **options: Unpack[Options],
) -> Outcome:
    """`matmul`, with the route that it took and what the RTL reported."""
    router, given = Router(**options), Activations(w, x)
    chosen, device = router.settle(_need(given.sizes, w, sums))
    if device is None and sums is None and save is None and isinstance(w, QTensor):
        # An expression would cost a small matmul as much again as the matmul itself.
        multiply = router.arithmetic or cpu.matmul
        return Outcome(multiply(w, given.quantized()).reshape(given.result_shape), chosen, None)
    return Expression.of(w, given, sums, lambda it: _run(it, router, chosen, device, save)).run()


def _need(sizes: tuple[int, int, int], w: Weights | None, sums: object) -> Need:
    return Need(sizes, None if w is None else w.format, chain.needed_features(w, sums))


def _run(
    expression: Expression[Any],
    router: Router,
    chosen: Route,
    device: Device | None,
    save: saved.JobPath | None,
) -> Outcome:
    if device is not None:
        result = device.evaluate(expression, save=save)
        return Outcome(result.output, chosen, result)
    if save is not None:
        saved.save(save, chain.only_job(expression), router.device.config if router.device else None)
    run = router.arithmetic.output if router.arithmetic else Job.run_on_cpu
    return Outcome(chain.on_cpu(expression, run), chosen, None)


def matmul(
    w: Weights,
    x: QTensor | ArrayLike,
    *,
    sums: ArrayLike | None = None,
    save: saved.JobPath | None = None,
    **options: Unpack[Options],
) -> NDArray[np.float32]:
    """`x @ w.T` for `x` of shape (K,), (M, K) or (..., M, K). The RTL and the CPU give the same bits.

    It continues from `sums` if they are given. `save` also writes the job to a file, which
    `q8mm-sim --replay` runs.
    """
    output: NDArray[np.float32] = dispatch(w, x, sums=sums, save=save, **options).output
    return output
