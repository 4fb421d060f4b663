"""A model's layers as a pipeline: each core has some neighbouring layers, and another sequence at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

from q8mm.profile.llama import Node
from q8mm.profile.system import Cost


@dataclass(frozen=True)
class LayerSpan:
    first_layer: int
    last_layer: int
    seconds: float
    """With the host's work on these layers."""


@dataclass(frozen=True)
class Pipeline:
    stages: list[LayerSpan]
    tokens_per_second: float
    """With every stage busy. The slowest sets it, or else the host, which serves them all."""
    seconds: float
    """For one sequence, through all stages."""


def pipeline(
    nodes: Counter[Node], tokens: int, cores: int, cost: Callable[[Counter[Node]], Cost]
) -> Pipeline | None:
    """`cost` is that on one core. The output head belongs to the last layer."""
    if cores == 1:
        return None
    layers: defaultdict[int, Counter[Node]] = defaultdict(Counter)
    for node, count in nodes.items():
        layers[node.layer][node] = count
    numbers = sorted(layers)
    costs = [cost(layers[number]) for number in numbers]
    before = [0.0, *accumulate(each.seconds for each in costs)]

    @cache
    def best(end: int, stages: int) -> tuple[float, tuple[int, ...]]:
        """For the layers before `end`: the least time of the slowest stage, and where each begins."""
        if stages == 1:
            return before[end], (0,)
        rests = ((first, *best(first, stages - 1)) for first in range(stages - 1, end))
        return min(
            (max(slowest, before[end] - before[first]), (*firsts, first)) for first, slowest, firsts in rests
        )

    slowest, firsts = best(len(numbers), min(cores, len(numbers)))
    host = before[-1] - sum(each.time["core"] for each in costs)
    spans = pairwise((*firsts, len(numbers)))
    stages = [
        LayerSpan(numbers[first], numbers[end - 1], before[end] - before[first]) for first, end in spans
    ]
    return Pipeline(stages, tokens / max(slowest, host), before[-1])
