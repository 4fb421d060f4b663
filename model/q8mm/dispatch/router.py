"""A call's options, read once, and the device that calls share when they name none."""

import functools
import logging
import os
import threading
import warnings
from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple, TypedDict

from q8mm.device.device import Device
from q8mm.device.job import refusal
from q8mm.dispatch.policy import choose_backend, choose_policy
from q8mm.dispatch.route import Policy, Route
from q8mm.errors import ToolError
from q8mm.reference.arithmetic import Arithmetic, Function
from q8mm.simulator.config import get_config
from q8mm.tools.process import usable_cores

logger = logging.getLogger("q8mm.dispatch")

# These choose the shared device, so a change to any of them opens another.
_DEVICE_VARIABLES = ("Q8MM_CONFIG", "Q8MM_RTL", "Q8MM_VERILATOR", "Q8MM_BUILD", "Q8MM_CACHE")


class Options(TypedDict, total=False):
    backend: str | Function | None
    """`auto`, `rtl`, `cpu`, or other arithmetic. The default is that of `Q8MM_BACKEND`, or else `auto`."""
    min_macs: int | None
    """The threshold of `auto`. The default is that of `Q8MM_MIN_MACS`, or else 2^22."""
    policy: Policy | None
    """Decides for `auto` in place of the threshold."""
    device: Device | None
    """The default is one that is opened on first use, with a worker for each CPU core."""


class Need(NamedTuple):
    """What one matmul asks of a core."""

    sizes: tuple[int, int, int]
    format: str | None
    """None for floats that meet no weights."""
    features: Collection[str] = ()


class Router:
    """Routes matmuls that must all go the same way. The largest decides, unless the core cannot run one."""

    def __init__(
        self,
        *,
        backend: str | Function | None = None,
        min_macs: int | None = None,
        policy: Policy | None = None,
        device: Device | None = None,
    ) -> None:
        if not isinstance(device, Device | None):
            raise TypeError(f"device must be a q8mm.Device, not {type(device).__name__}")
        self.device = device
        self._backend = choose_backend(backend)
        self._policy = choose_policy(policy, min_macs) if self._backend == "auto" else None
        self.arithmetic = self._backend if isinstance(self._backend, Arithmetic) else None
        """What takes the place of the CPU path, if anything does."""

    def predict(self, *needs: Need) -> Route:
        """Nothing is built, so a core that is not open yet is taken to match its configuration."""
        if isinstance(self._backend, Arithmetic):
            return Route("cpu", f"the backend is {self._backend.title}", "other arithmetic")
        matmuls = [(sizes, format) for sizes, format, _ in needs if format]
        if self._policy is None:
            chosen = Route(
                self._backend, f"the backend is set to {self._backend}", f"backend={self._backend}"
            )
        elif matmuls:
            sizes, format = max(matmuls, key=lambda matmul: prod(matmul[0]))
            chosen = self._policy.decide(*sizes, format)
        else:
            chosen = Route("cpu", "there is no matmul", "no matmul")
        return chosen if chosen.backend == "cpu" else self._obstacle(needs) or chosen

    def check(self, need: Need) -> None:
        """Raise if the RTL is demanded and cannot do this."""
        if self._backend == "rtl":
            self._obstacle([need])

    def settle(self, *needs: Need) -> tuple[Route, Device | None]:
        """The route, and the device if that leads to the RTL. The last need is the one that is logged."""
        chosen, device = self.predict(*needs), self.device
        if chosen.backend == "rtl" and device is None:
            shared = _shared()
            if shared.device is None:
                shared.open(required=self._backend == "rtl")
                chosen = self._obstacle(needs) or chosen  # Now by the core's own registers.
            device = shared.device
        sizes, format, _ = needs[-1]
        logger.info("%d×%d×%d %s goes to %s: %s", *sizes, format or "floats", chosen.backend, chosen.reason)
        return chosen, device if chosen.backend == "rtl" else None

    def _obstacle(self, needs: Sequence[Need]) -> Route | None:
        """The way to the CPU, if the RTL cannot be used."""
        device = self.device
        if device is None:
            shared = _shared()
            if shared.missing and self._backend == "auto":
                return Route("cpu", f"there is no simulator: {shared.missing}", "no simulator")
            device = shared.device
        config = device.config if device else get_config()
        for sizes, format, features in needs:
            if refused := refusal(config, format, sizes, features):
                if self._backend == "rtl":
                    raise ValueError(refused.reason)
                return Route("cpu", *refused)
        return None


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
                        f"q8mm has no simulator and uses the CPU: {error}", RuntimeWarning, stacklevel=5
                    )
                self.missing = error


@functools.lru_cache(maxsize=4)
def _shared_for(*_: object) -> _SharedDevice:
    return _SharedDevice()


def _shared() -> _SharedDevice:
    return _shared_for(*map(os.environ.get, _DEVICE_VARIABLES))
