"""Reading and driving signals as integers. cocotb's `.value` takes five times as long to make its objects."""

from collections.abc import Callable
from functools import cache, partial
from random import Random
from typing import Any

import cocotb

from q8mm.errors import RtlError

_DEPOSIT = 0  # cocotb's code for an ordinary write.
_INT_BITS = 32


def reader(signal: Any) -> Callable[[], int]:
    """As `int(signal.value)`. It refuses an X."""
    bits = signal._handle.get_signal_val_binstr

    def read() -> int:
        try:
            return int(bits(), 2)
        except ValueError:
            raise RtlError(f"{signal._name} is unknown: {bits()}") from None

    return read


def writer(signal: Any) -> Callable[[int], None]:
    """As `signal.value = value`, which the other simulators need, since cocotb puts off their writes."""
    if cocotb.SIM_NAME != "Verilator":
        return partial(setattr, signal, "value")
    if len(signal) <= _INT_BITS:
        return partial(signal._handle.set_signal_val_int, _DEPOSIT)
    put, digits = signal._handle.set_signal_val_binstr, f"0{len(signal)}b"
    return lambda value: put(_DEPOSIT, format(value, digits))


def babble(signal: Any, random: Random) -> None:
    """Drive an input that means nothing: with X, or with random bits in Verilator, which has no X."""
    width, write = _babbler(signal)
    write(random.getrandbits(width))


@cache
def _babbler(signal: Any) -> tuple[int, Callable[[int], None]]:
    unknown = "X" * len(signal)
    has_x = cocotb.SIM_NAME != "Verilator"
    return len(signal), (lambda _: setattr(signal, "value", unknown)) if has_x else writer(signal)
