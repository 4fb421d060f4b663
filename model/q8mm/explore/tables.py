"""An exploration as text. The terminal and the page show the same."""

from collections.abc import Iterator

from q8mm.explore.exploration import Candidate, Exploration
from q8mm.profile.tables import RESOURCE_NAMES, TextTable, limit, speed, time_taken
from q8mm.profile.units import NOTHING, figure, with_unit
from q8mm.simulator.config import get_config


def verdict(result: Exploration) -> Iterator[str]:
    winner, where = result.winner, f"a {result.board}" if result.board else "the budget"
    yield (
        f"Build {winner.config}. Of {result.judged:,} configurations judged, it is the fastest for {where}, "
        f"and takes an estimated {winner.share:.0%} of the budget's {RESOURCE_NAMES[winner.scarcest]}."
    )
    for name, phase in result.profile.phases.items() if result.profile else ():
        rate = figure(phase.tokens_per_second)
        yield f"{name.capitalize()}: a projected {rate} tokens/s. The limit is {limit(phase)}."
    if result.memory_bytes and result.footprint.total > result.memory_bytes:
        needed, there = (with_unit(size, "B") for size in (result.footprint.total, result.memory_bytes))
        yield (
            f"THE MODEL DOES NOT FIT THE BOARD'S MEMORY: it needs {needed}, and there are {there}. "
            "All rates are as if it did. Try --as with a smaller type, or a shorter --context."
        )
    if found := result.synthesized:
        fits = all(getattr(found, name) <= most for name, most in result.budget.items())
        yield f"By Yosys's own figures it {'fits' if fits else 'DOES NOT FIT'} the budget."


def tables(result: Exploration) -> Iterator[TextTable]:
    labels = list(RESOURCE_NAMES.values())
    rates = [f"{name}\ntokens/s" for name in ("prefill", "decode")]
    columns = ["rows×cols,\nbus, tile, chunk", "formats", "cores", *labels, "of the\nbudget", *rates]
    columns += [f"estimated\n{result.goal}\ntokens/s", "simulated"]
    yield TextTable("The front: each is the fastest of its size", columns, [_row(it) for it in result.front])
    areas = {"Budget": result.budget, "Estimated": vars(result.winner.area)}
    areas |= {"By Yosys": vars(result.synthesized)} if result.synthesized else {}
    rows = [[name, *_cells(area)] for name, area in areas.items()]
    yield TextTable(f"The winner's area, in {result.target} cells", ["", *labels], rows)
    if result.profile:
        yield speed([result.profile], result.context, result.batch)
        yield time_taken([result.profile])


def _cells(area: dict[str, int]) -> list[str]:
    return [f"{area[name]:,}" if name in area else NOTHING for name in RESOURCE_NAMES]


def _row(candidate: Candidate) -> list[str]:
    config, best = get_config(candidate.config), candidate.simulated or candidate.estimated
    return [
        "{rows}×{cols}, {bus_bytes}, {tile_m}×{tile_n}, {chunk_blocks}".format_map(vars(config)),
        " ".join(config.formats),
        str(config.cores),
        *_cells(vars(candidate.area)),
        f"{candidate.share:.0%}",
        figure(best.prefill),
        figure(best.decode),
        figure(candidate.estimated.goal),
        figure(candidate.simulated.goal if candidate.simulated else None),
    ]
