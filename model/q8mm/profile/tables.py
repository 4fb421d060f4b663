"""A profile as tables of text, with the cores side by side. The terminal and the page show the same ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from q8mm.profile.projection import Core, Load, Profile

_NOTHING = "-"


@dataclass(frozen=True)
class TextTable:
    """The first column names the row, and the others hold figures."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    together: int = 1
    """How many columns each core has."""


def tables(profile: Profile) -> Iterator[TextTable]:
    yield _summary(profile)
    for name in profile.cores[0].phases:
        yield from _kinds(profile.cores, name)
    yield from _declined(profile.cores)


def _summary(profile: Profile) -> TextTable:
    def row(label: str, cell: Callable[[Core], str]) -> list[str]:
        return [label, *map(cell, profile.cores)]

    def phase_rows(name: str) -> Iterator[list[str]]:
        label = name.capitalize()
        yield row(f"{label}: projected tokens/s", lambda core: _rate(core.phases[name].tokens_per_second))
        yield row(f"{label}: simulated cycles", lambda core: _cells(core.phases[name].total)[0])
        yield row(f"{label}: MACs not on the core", lambda core: f"{core.phases[name].declined_share:.1%}")
        if any(core.phases[name].sparse_share for core in profile.cores):
            yield row(f"{label}: sparse MACs", lambda core: f"{core.phases[name].sparse_share:.1%}")

    rows = [
        *(each for name in profile.cores[0].phases for each in phase_rows(name)),
        row("MACs a cycle", lambda core: f"{core.macs_per_cycle:,}"),
        row("Memory: bytes a cycle", lambda core: f"{core.bytes_per_cycle:g}"),
        row("Memory: read latency", lambda core: f"{core.read_latency:,}"),
        row("Jobs simulated, of all", lambda core: f"{core.jobs_simulated:,} of {core.jobs:,}"),
        row("RTL", lambda core: core.rtl_hash),
    ]
    title = f"Matmuls only, at {profile.clock_mhz:g} MHz"
    return TextTable(title, row("", _heading), rows)


def _kinds(cores: list[Core], name: str) -> Iterator[TextTable]:
    phases = [core.phases[name] for core in cores]
    kinds = dict.fromkeys(kind for phase in phases for kind in phase.kinds)
    if kinds:
        loads = [(kind, [phase.kinds.get(kind) for phase in phases]) for kind in kinds]
        loads.append(("all", [phase.total for phase in phases]))
        tokens = phases[0].tokens
        yield TextTable(
            f"{name.capitalize()} of {tokens:,} token{'s' * (tokens != 1)}",
            [
                "Kind",
                *(
                    text
                    for core in cores
                    for text in (f"{_heading(core)}\ncycles", "array\nused", "bus\nused", "limit")
                ),
            ],
            [[kind, *(cell for load in each for cell in _cells(load))] for kind, each in loads],
            together=len(_cells(None)),
        )


def _declined(cores: list[Core]) -> Iterator[TextTable]:
    shares: dict[tuple[str, str], dict[str, str]] = {}
    for core in cores:
        for name, phase in core.phases.items():
            for declined in phase.declined:
                shares.setdefault((declined.reason, core.config), {})[name] = f"{declined.share:.1%}"
    if shares:
        names = list(cores[0].phases)
        rows = [[why, *(found.get(name, _NOTHING) for name in names)] for (why, _), found in shares.items()]
        yield TextTable("MACs that the core cannot take", ["Reason", *names], rows)


def _heading(core: Core) -> str:
    """One setting a line, so that several cores fit side by side."""
    return core.config.replace(",", ",\n")


def _cells(load: Load | None) -> list[str]:
    if load is None:
        return [_NOTHING] * 4
    return [f"{load.cycles:,}", f"{load.utilization:.1%}", f"{load.bus_busy:.1%}", load.limit]


def _rate(rate: float | None) -> str:
    return _NOTHING if rate is None else f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
