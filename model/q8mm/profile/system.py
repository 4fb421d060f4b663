"""The system round the core: what its host takes for all that the core leaves, and what energy it uses.

All figures here are assumptions. Every report lists them, and each can be changed.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from types import MappingProxyType
from typing import TypeVar

from gguf import GGML_QUANT_SIZES

from q8mm.bridge.op import Op
from q8mm.device.driver import Counters
from q8mm.formats.blocks import FLOAT_BYTES
from q8mm.simulator.config import Config
from q8mm.simulator.dram import DRAMS

PARTS = ("core", "attention", "other matmuls", "quantising", "launches", "other ops")
"""Where time can go. All but the first are the host's."""

_VALUE_BYTES = {kind.name.lower(): size / block for kind, (block, size) in GGML_QUANT_SIZES.items()}


@dataclass(frozen=True)
class Host:
    """The CPU that runs llama.cpp. The defaults are for four Cortex-A53 at 1.3 GHz, as on a KV260."""

    float_gmacs: float = 8.0
    quantized_gmacs: float = 8.0
    gvalues: float = 1.0
    """Billions of values a second, through a norm, an activation or the quantiser."""
    gb_s: float = 6.0
    """From the memory that it shares with the core, and never more than a DRAM's peak."""
    launch_us: float = 10.0
    """To start the core on an op, and take its interrupt."""
    watts: float = 2.0
    """While it works."""

    def __post_init__(self) -> None:
        _check(self, rates=("float_gmacs", "quantized_gmacs", "gvalues", "gb_s"))


@dataclass(frozen=True)
class Energy:
    """The defaults are for an FPGA."""

    mac_pj: float = 4.0
    """On the core, with its buffers."""
    memory_pj_per_bit: float | None = None
    """If None, the DRAM's own, and DDR4's for the ideal memory."""
    static_watts: float = 1.0
    """Of the whole system, at all times."""

    def __post_init__(self) -> None:
        _check(self)

    def pj_per_bit(self, config: Config) -> float:
        own = (config.dram or DRAMS["ddr4-2400"]).pj_per_bit
        return own if self.memory_pj_per_bit is None else self.memory_pj_per_bit


def _check(figures: Host | Energy, rates: tuple[str, ...] = ()) -> None:
    for name, value in vars(figures).items():
        if value is not None and not (0 < value < math.inf or (value == 0 and name not in rates)):
            raise ValueError(
                f"{name} must be a number{' above 0' if name in rates else ', 0 or more'}, not {value}"
            )


HOSTS: Mapping[str, Host] = MappingProxyType(
    {"a53": Host(), "a76": Host(40, 80, 4, 12, 5, 6), "desktop": Host(300, 500, 20, 50, 10, 65)}
)
ENERGIES: Mapping[str, Energy] = MappingProxyType({"fpga": Energy(), "asic": Energy(0.5, None, 0.1)})

_Figures = TypeVar("_Figures", Host, Energy)


def parse(text: str | _Figures | None, named: Mapping[str, _Figures]) -> _Figures:
    """From text such as `a53`, `a76,launch_us=2` or `gb_s=3`. The first of `named` is the default."""
    if not isinstance(text, str | None):
        return text
    words = [word.strip().lower() for word in (text or "").split(",") if word.strip()]
    name = words.pop(0) if words and "=" not in words[0] else next(iter(named))
    if name not in named:
        raise ValueError(f"unknown name {name!r}: the names are {', '.join(named)}")
    changes = {}
    for key, _, value in (map(str.strip, word.partition("=")) for word in words):
        if key not in vars(named[name]):
            raise ValueError(f"unknown figure {key!r}: the figures are {', '.join(vars(named[name]))}")
        try:
            changes[key] = float(value)
        except ValueError:
            raise ValueError(f"{key} needs a number, not {value!r}") from None
    return replace(named[name], **changes)


@dataclass(frozen=True)
class Cost:
    """Of some ops, one after another. Seconds are projected, and bytes and joules estimated."""

    seconds: float
    time: dict[str, float]
    """The seconds of each of `PARTS`."""
    bytes: float
    """To and from memory, by core and host."""
    joules: float


@dataclass(frozen=True)
class System:
    host: Host = HOSTS["a53"]
    energy: Energy = ENERGIES["fpga"]

    def cost(
        self, config: Config, on_core: Mapping[Op, int], counters: Counters, on_host: Mapping[Op, int]
    ) -> Cost:
        """`counters` are what the core counted for its ops. It and the host wait for each other."""
        host, energy = self.host, self.energy
        gb_s = min(host.gb_s, config.dram.gb_s) if config.dram else host.gb_s
        time = dict.fromkeys(PARTS, 0.0)
        time["core"] = counters.cycles / (config.clock_mhz * 1e6)
        time["launches"] = sum(on_core.values()) * host.launch_us / 1e6
        moved = float((counters.read_beats + counters.write_beats) * config.bus_bytes)
        tasks = [(self._quantizing(op), count) for op, count in on_core.items()]
        for (part, computing, traffic), count in (
            *tasks,
            *((self._task(op), n) for op, n in on_host.items()),
        ):
            time[part] += count * max(computing, traffic / gb_s) / 1e9
            moved += count * traffic
        seconds = sum(time.values())
        macs = sum(op.macs * count for op, count in on_core.items())
        picojoules = macs * energy.mac_pj + 8 * moved * energy.pj_per_bit(config)
        joules = picojoules / 1e12 + (seconds - time["core"]) * host.watts + seconds * energy.static_watts
        return Cost(seconds, time, moved, joules)

    def assumptions(self, configs: list[Config]) -> list[str]:
        host, energy = self.host, self.energy
        per_bit = " or ".join(Counter(f"{energy.pj_per_bit(config):g}" for config in configs))
        return [
            f"The host multiplies {host.float_gmacs:g} billion floats or {host.quantized_gmacs:g} billion "
            f"quants a second, takes {host.gvalues:g} billion values a second through any other op, moves "
            f"{host.gb_s:g} GB/s, and needs {host.launch_us:g} µs to launch an op on the core (--host). "
            "An op takes the longer of its arithmetic and its traffic.",
            "The host and the core share one memory and wait for each other. Attention runs on the host, "
            "over all the keys in llama.cpp's graph, which pads them to a multiple of 256.",
            f"Energy is an estimate from {energy.mac_pj:g} pJ for a MAC on the core, {per_bit} pJ for a bit "
            f"of traffic, {energy.static_watts:g} W at all times (--energy), and {host.watts:g} W more while "
            "the host works.",
        ]

    def _quantizing(self, op: Op) -> tuple[str, float, float]:
        values = prod(op.x_shape) if op.x_type == "f32" else 0
        return "quantising", values / self.host.gvalues, values * (FLOAT_BYTES + 1)

    def _task(self, op: Op) -> tuple[str, float, float]:
        """Its part of the time, the nanoseconds of its arithmetic, and the bytes that it moves."""
        w, x, y = op.w_shape, op.x_shape, op.y_shape
        if op.is_matmul:
            used = len(op.rows_of_jobs) * prod(w[2:]) * _VALUE_BYTES.get(op.w_type.lower(), 1)
            rate = self.host.float_gmacs if op.has_floats else self.host.quantized_gmacs
            part = "attention" if op.is_attention else "other matmuls"
            return part, op.macs / rate, used + FLOAT_BYTES * (prod(x) + prod(y))
        if op.is_attention:  # Its w are the queries, and its x the keys.
            cache = prod(x[:3]) * (x[3] + y[3]) * _VALUE_BYTES.get(op.x_type.lower(), 1)
            return "attention", op.macs / self.host.float_gmacs, cache + FLOAT_BYTES * (prod(w) + prod(y))
        if op.macs:  # A recurrence stands where attention would. Its result holds its state.
            return "attention", op.macs / self.host.float_gmacs, 2 * FLOAT_BYTES * prod(y)
        values = prod(w if op.operation == "SET_ROWS" else y)  # Its result is the whole cache.
        return "other ops", values / self.host.gvalues, 2 * FLOAT_BYTES * values
