"""The front of speed against area: a walk from the least core, in steps of one or two settings."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

from q8mm.simulator.config import Config

Choices = Mapping[str, Sequence[Any]]
"""The values of each setting that is searched, least first."""


@dataclass(frozen=True)
class Point:
    config: Config
    area: tuple[float, ...]
    """Its shares of the budget, largest first."""
    rate: float


def search(
    base: Config, choices: Choices, judge: Callable[[Config], Point | None]
) -> tuple[list[Point], int]:
    """The front, and how many configurations were judged. `judge` gives None for one that does not fit."""
    seen: set[tuple[int, ...]] = set()
    places: dict[Config, tuple[int, ...]] = {}
    found: list[Point] = []
    wanted = [(0,) * len(choices)]
    while wanted:
        for place in wanted:
            settings = {name: values[at] for (name, values), at in zip(choices.items(), place, strict=True)}
            if point := judge(replace(base, **settings)):
                places[point.config] = place
                found.append(point)
        seen.update(wanted)
        found = front(found, 1)
        fresh = [places.pop(point.config) for point in found if point.config in places]
        wanted = sorted({near for place in fresh for near in _neighbours(place, choices)} - seen)
    return found, len(seen)


def front(points: Iterable[Point], gain: float) -> list[Point]:
    """Smallest first: the points that are over `gain` times as fast as the last."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.area, -point.rate)):
        if not kept or point.rate > gain * kept[-1].rate:
            kept.append(point)
    return kept


def _neighbours(place: tuple[int, ...], choices: Choices) -> Iterator[tuple[int, ...]]:
    """A setting moves by up to two values, since the next may be no better."""
    sizes = map(len, choices.values())
    moves = [range(max(at - 2, 0), min(at + 3, size)) for size, at in zip(sizes, place, strict=True)]
    for moved in combinations(range(len(place)), min(2, len(place))):
        yield from product(*(moves[axis] if axis in moved else [at] for axis, at in enumerate(place)))
