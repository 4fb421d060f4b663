"""What the regression runs: which benches on which configurations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from q8mm.simulator.config import get_config
from q8mm.simulator.sources import Sources
from q8mm_tb.runner import CORE_BENCHES, UNIT_BENCHES

T = TypeVar("T")

OUR_BENCHES = (*CORE_BENCHES, "efficiency")
"""Our own core must also keep its pace."""

SMALL = "small"
"""The cheapest core that has every feature and reaches every line. Coverage and mutation run on it."""

NARROW = "tiny,rows=4,bus_bytes=4,chunk_blocks=4"
"""Its array is wider than its bus, as no named configuration's is."""

WIDE = "tiny,rows=1,cols=4,bus_bytes=4,chunk_blocks=4,formats=q8_0+q5_1,features=sparse+sums+mul+rows"
"""It has more than two columns, so that counting them up and down differ."""

HUGE = "default,rows=4,cols=4,bus_bytes=128,tile_m=512,tile_n=512,chunk_blocks=64,formats=q8_0+mxfp4+q4_K"
"""Its bus, tiles and chunks are the largest, so they fill their fields. Only the fast simulator runs it."""

UNGATED = "tiny,bus_bytes=4,features=all"
"""The matrix builds it with `GateClocks = 0`. Its fused stages have one lane."""

QUICK_MATRIX = {
    "tiny": ("smoke", "registers", "random", "faults", "directed", "extents", "efficiency", "units"),
    "default": ("directed", "random", "features"),
    UNGATED: ("efficiency.idle_logic_sleeps", "queue.features_come_and_go"),
}
"""For `make test`. The gate adds all benches on `SMALL`, through `make cov`."""

_DATAPATH = ("random", "features", "faults.bad_modes", "faults.modes_that_contradict")

LONG_MATRIX = {
    "default": ("faults", "streams", "rows", "queue", "extents", "efficiency", "units"),
    "large": ("random", "queue.mixed_jobs", "queue.descriptors_at_every_word_of_a_beat"),
    NARROW: ("random",),
    UNGATED: ("registers", "features", "streams.malformed", "rows", "faults.abort", "queue.mixed_jobs"),
    "tiny,formats=q8_0+q6_K+mxfp4,features=add+quantize+queue+floats": (*_DATAPATH, "rows", "queue"),
    "tiny,rows=1,cols=32,features=sums+add": ("random",),
    WIDE: (*_DATAPATH, "rows", "units"),
    "tiny,rows=32,bus_bytes=128,tile_m=64,chunk_blocks=64,formats=q8_0+q4_0,features=relu+lookup": (
        *_DATAPATH,
        "units",
    ),
}
"""For `make nightly`: the other named configurations, the ends of each range, and each feature left out."""


def users_matrix(sources: Sources) -> dict[str, list[str]]:
    """For `make regress RTL=`: what any core or unit must pass, once on each build that it can give."""
    if sources.unit:
        return {"default": list(UNIT_BENCHES)}
    matrix: dict[str, list[str]] = {}
    builds: dict[str, str] = {}
    for config, tests in (("default", CORE_BENCHES), *QUICK_MATRIX.items(), *LONG_MATRIX.items()):
        parameters = sources.parameters(get_config(config), gate_clocks=config != UNGATED)
        chosen = matrix.setdefault(builds.setdefault(repr(parameters), config), [])
        for test in tests:
            bench = test.partition(".")[0]
            if bench in CORE_BENCHES and bench not in chosen and test not in chosen:
                chosen.append(test)
    return matrix


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count`, from 1. The parts of one list are disjoint, and together hold all of it."""

    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        index, _, count = text.partition("/")
        if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count)):
            raise ValueError(f"a shard is I/N with I from 1 to N, not {text!r}")
        return cls(int(index), int(count))

    def of(self, items: Sequence[T]) -> list[T]:
        return list(items[self.index - 1 :: self.count])
