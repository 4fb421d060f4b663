"""A profile as tables of text, with the cores side by side. The terminal and the page show the same ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from q8mm.profile.projection import CoreProfile, Load, Phase, Profile
from q8mm.profile.system import PARTS
from q8mm.profile.units import NOTHING, figure, with_unit

RESOURCE_NAMES = {"luts": "LUTs", "flip_flops": "flip-flops", "dsps": "DSPs", "block_rams": "block RAMs"}


@dataclass(frozen=True)
class TextTable:
    """The first column names the row, and the others hold figures."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    together: int = 1
    """How many columns each core has."""


def tables(profile: Profile) -> Iterator[TextTable]:
    yield speed(profile.cores, profile.context, profile.batch)
    yield time_taken(profile.cores)
    yield _footprint(profile)
    yield _hardware(profile.cores)
    for name in profile.cores[0].phases:
        yield from _kinds(profile.cores, name)
    yield from _declined(profile.cores)
    yield from _pipelines(profile.cores)


def limit(phase: Phase) -> str:
    if phase.total and phase.limit == "core":
        return f"the core's {phase.total.limit}"
    return f"{phase.limit} on the host"


def speed(cores: list[CoreProfile], context: int, batch: int) -> TextTable:
    cells: dict[str, Callable[[Phase], str]] = {
        "projected tokens/s": lambda phase: figure(phase.tokens_per_second),
        "the limit": limit,
        "the core alone, tokens/s": lambda phase: figure(phase.core_tokens_per_second),
        "simulated cycles": lambda phase: _cells(phase.total)[0],
        "MACs not on the core": lambda phase: f"{phase.declined_share:.1%}",
        "bytes a token": lambda phase: with_unit(phase.bytes_per_token, "B"),
        "estimated energy a token": lambda phase: with_unit(phase.joules_per_token, "J"),
    }
    if any(phase.sparse_share for core in cores for phase in core.phases.values()):
        cells["sparse MACs"] = lambda phase: f"{phase.sparse_share:.1%}"
    rows = [
        [f"{name.capitalize()}: {label}", *(cell(core.phases[name]) for core in cores)]
        for name in cores[0].phases
        for label, cell in cells.items()
    ]
    if "decode" in cores[0].phases:
        rows.append(
            ["Time to the first token", *(with_unit(core.first_token_seconds, "s") for core in cores)]
        )
    for name, label in RESOURCE_NAMES.items() if any(core.area for core in cores) else ():
        sizes = (f"{getattr(core.area, name):,}" if core.area else NOTHING for core in cores)
        rows.append([f"Area: estimated {label}", *sizes])
    title = f"The whole model, at a context of {context:,} and a batch of {batch}"
    return TextTable(title, ["", *map(_heading, cores)], rows)


def time_taken(cores: list[CoreProfile]) -> TextTable:
    names = list(cores[0].phases)
    phases = [core.phases[name] for core in cores for name in names]
    columns = [f"{_heading(core)}\n{name}" if name == names[0] else name for core in cores for name in names]
    rows = [[part, *(f"{phase.time[part] / phase.seconds:.1%}" for phase in phases)] for part in PARTS]
    rows.append(["all", *(with_unit(phase.seconds, "s") for phase in phases)])
    return TextTable("Where the projected time goes", ["Part", *columns], rows, together=len(names))


def _footprint(profile: Profile) -> TextTable:
    sizes = vars(profile.footprint) | {"all": profile.footprint.total}
    return TextTable(
        "Memory footprint", ["", *sizes], [["Bytes", *(with_unit(n, "B") for n in sizes.values())]]
    )


def _hardware(cores: list[CoreProfile]) -> TextTable:
    cells: dict[str, Callable[[CoreProfile], str]] = {
        "Cores × MACs a cycle": lambda core: f"{core.cores}×{core.macs_per_cycle:,}",
        "Clock, MHz": lambda core: f"{core.clock_mhz:g}",
        "Memory": lambda core: core.memory,
        "Memory: bytes a cycle": lambda core: f"{core.bytes_per_cycle:.4g}",
        "Memory: read latency": lambda core: f"{core.read_latency:,}" if core.read_latency else NOTHING,
        "Jobs simulated, of all": lambda core: f"{core.jobs_simulated:,} of {core.jobs:,}",
        "RTL": lambda core: core.rtl_hash,
    }
    rows = [[label, *map(cell, cores)] for label, cell in cells.items()]
    return TextTable("The hardware", ["", *map(_heading, cores)], rows)


def _kinds(cores: list[CoreProfile], name: str) -> Iterator[TextTable]:
    phases = [core.phases[name] for core in cores]
    kinds = dict.fromkeys(kind for phase in phases for kind in phase.kinds)
    if kinds:
        loads = [(kind, [phase.kinds.get(kind) for phase in phases]) for kind in kinds]
        loads.append(("all", [phase.total for phase in phases]))
        tokens, others = phases[0].tokens, ("array\nused", "bus\nused", "limit")
        yield TextTable(
            f"{name.capitalize()} of {tokens:,} token{'s' * (tokens != 1)}, on the core",
            ["Kind", *(text for core in cores for text in (f"{_heading(core)}\ncycles", *others))],
            [[kind, *(cell for load in each for cell in _cells(load))] for kind, each in loads],
            together=len(_cells(None)),
        )


def _declined(cores: list[CoreProfile]) -> Iterator[TextTable]:
    shares: dict[str, dict[str, float]] = {}
    for core in cores:
        for name, phase in core.phases.items():
            for declined in phase.declined:
                row = shares.setdefault(declined.reason.replace("the core", f"the core ({core.config})"), {})
                row[name] = sum(each.share for each in phase.declined if each.reason == declined.reason)
    if shares:
        names = list(cores[0].phases)
        rows = [[why, *(f"{found.get(name, 0):.1%}" for name in names)] for why, found in shares.items()]
        yield TextTable("MACs that the core cannot take", ["Reason", *names], rows)


def _pipelines(cores: list[CoreProfile]) -> Iterator[TextTable]:
    for core in cores:
        pipelines = {name: phase.pipeline for name, phase in core.phases.items() if phase.pipeline}
        columns = [
            [
                *(f"{it.first_layer}-{it.last_layer}: {with_unit(it.seconds, 's')}" for it in each.stages),
                *[NOTHING] * (core.cores - len(each.stages)),
                with_unit(each.seconds, "s"),
                figure(each.tokens_per_second),
            ]
            for each in pipelines.values()
        ]
        if columns:
            labels = [f"Core {number}: its layers and time" for number in range(core.cores)]
            labels += ["One sequence through all", "Projected tokens/s, with a sequence in each"]
            rows = [list(row) for row in zip(labels, *columns, strict=True)]
            yield TextTable(f"The layers as a pipeline on {core.config}", ["", *pipelines], rows)


def _heading(core: CoreProfile) -> str:
    """One setting a line, so that several cores fit side by side."""
    return core.config.replace(",", ",\n")


def _cells(load: Load | None) -> list[str]:
    if load is None:
        return [NOTHING] * 4
    return [f"{load.cycles:,}", f"{load.utilization:.1%}", f"{load.bus_busy:.1%}", load.limit]
