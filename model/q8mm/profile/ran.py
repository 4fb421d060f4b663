"""The profile's projection, for the ops that a program ran under the bridge."""

from collections.abc import Mapping
from dataclasses import dataclass

from q8mm.bridge.report import Ran
from q8mm.profile.system import Energy, Host, System
from q8mm.simulator.config import Config


@dataclass(frozen=True)
class RanPhase:
    tokens: int
    """0 if the program's tokens cannot be told."""
    tokens_per_second: float | None
    cycles: int
    seconds: float
    time: dict[str, float]
    bytes: float
    joules: float


@dataclass(frozen=True)
class Projection:
    clock_mhz: float
    host: Host
    energy: Energy
    assumptions: list[str]
    phases: dict[str, RanPhase]


def project(config: Config, system: System, ran: Mapping[str, Ran]) -> Projection:
    phases = {}
    for name, each in ran.items():
        cost = system.cost(config, each.on_core, each.counters, each.on_cpu)
        if cost.seconds:
            rate = each.tokens / cost.seconds or None
            phases[name] = RanPhase(each.tokens, rate, each.counters.cycles, **vars(cost))
    return Projection(config.clock_mhz, system.host, system.energy, system.assumptions([config]), phases)
