"""Constrained-random operands, shapes, places and bus behaviour."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, get_args

from numpy.random import Generator

from q8mm.device.descriptor import MATRICES, array_steps
from q8mm.device.job import Job, refusal
from q8mm.formats import FORMATS
from q8mm.formats.samples import random_tensor
from q8mm.simulator.config import LANE_VALUES, Config
from q8mm_tb.env.memory import READ_IDS, WriteOrder
from q8mm_tb.env.port import CHANNELS, MEMORY_CHANNELS
from q8mm_tb.env.store import PAGE

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    """Where a matrix lies."""

    offset: int = 0
    """From the start of a page. The bench picks the page, anywhere in the address space."""
    gap: int = 0
    """Bytes between rows. A bias and sparse weights have none."""


IN_PLACE = Place(-1)
"""For sums or a residual: they lie in y, and the results replace them."""


@dataclass(frozen=True)
class Traffic:
    """How the buses behave. What is None is as the configuration has it."""

    stalls: Mapping[str, float] = field(default_factory=dict)
    read_latency: int | None = None
    write_latency: int | None = None
    outstanding: int | None = None
    order: WriteOrder = "any"
    id_delays: tuple[int, ...] = ()
    """More read latency for each ID, so that bursts overtake each other."""
    interleave: bool = False
    """Whether the beats of bursts with different IDs are mixed."""

    def settings(self) -> dict[str, str | float]:
        """For a saved job, whose configuration has the rest."""
        return {
            "order": self.order,
            **{f"stall_{name}": float(share) for name, share in self.stalls.items()},
            **{f"delay_{id}": float(delay) for id, delay in enumerate(self.id_delays)},
            **({"interleave": 1.0} if self.interleave else {}),
        }

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Traffic":
        order = settings.get("order", "any")
        stalls = {name: settings[f"stall_{name}"] for name in CHANNELS if f"stall_{name}" in settings}
        if order not in get_args(WriteOrder) or not all(0 <= share <= 1 for share in stalls.values()):
            raise ValueError(f"no bench has the settings {dict(settings)}")
        delays = tuple(int(settings.get(f"delay_{id}", 0)) for id in range(READ_IDS) if "delay_0" in settings)
        return cls(stalls, order=order, id_delays=delays, interleave=bool(settings.get("interleave")))


QUICK = Traffic(read_latency=2, write_latency=2)
STALLED = replace(QUICK, stalls=dict.fromkeys(MEMORY_CHANNELS, 0.3))


def pick(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def make_job(rng: Generator, m: int, n: int, k: int, format: str = "q8_0", scales: str = "ordinary") -> Job:
    """Random bytes, with a new scale on every block. No quantiser would make them, but ggml takes them."""
    spec = FORMATS[format]
    return Job(random_tensor(rng, spec, (n, k), scales), random_tensor(rng, spec.activation, (m, k), scales))


def can_run(config: Config, job: Job) -> bool:
    """A core quantises only to formats that some of its weights take."""
    made = {FORMATS[name].activation for name in config.formats}
    return not refusal(config, job.w.format, job.shape, job.features) and job.output_format in (None, *made)


def random_shape(rng: Generator, config: Config, cycles: int, format: str = "q8_0") -> tuple[int, int, int]:
    """Sizes at the edges of the array, the tile and the chunk, for a job of at most about `cycles`."""
    spec = FORMATS[format]

    def size(*edges: int) -> int:
        edge = pick(rng, edges)
        near = pick(rng, (1, edge - 1, edge, edge + 1, edge + edge // 2, 2 * edge + 1))
        return max(1, near if rng.random() < 0.6 else int(rng.integers(1, 2 * edge + 2)))

    while True:
        m, n = size(config.cols, 4, config.tile_m), size(config.rows, 32, config.tile_n, 2 * config.tile_n)
        k = spec.block * size(2, max(config.chunk_blocks * LANE_VALUES // spec.block, 1))
        beats = (m * spec.activation.row_bytes(k) + n * spec.row_bytes(k) + m * n * 4) // config.bus_bytes
        # Steps cost little, since Python sleeps through them.
        if array_steps(config, m, n, k) // 4 + beats <= cycles or (m, n, k) == (1, 1, spec.block):
            return m, n, k


def weight_alignment(format: str) -> int:
    """Blocks of an odd size may lie anywhere."""
    return 2 - FORMATS[format].block_bytes % 2


def random_place(rng: Generator, alignment: int) -> Place:
    offset = pick(rng, (0, *rng.integers(PAGE, size=2).tolist(), PAGE - int(rng.integers(1, 80))))
    gap = pick(rng, (0, 0, alignment, int(rng.integers(200)), int(rng.integers(2**31))))
    return Place(offset // alignment * alignment, gap // alignment * alignment)


def random_places(rng: Generator, job: Job) -> dict[str, Place]:
    w = 4 if "sparse" in job.features else weight_alignment(job.w.format)
    alignments = dict.fromkeys(MATRICES, 4) | {"w": w, "x": 2, "y": 2 if job.quantize else 4}
    return {name: random_place(rng, alignment) for name, alignment in alignments.items()}


def random_traffic(rng: Generator) -> Traffic:
    share = pick(rng, (0.0, 0.3, 0.6))
    orders: tuple[WriteOrder, ...] = ("any", "any", "data_first", "address_first")
    return Traffic(
        stalls={name: pick(rng, (0.2, 0.5, 0.8)) for name in CHANNELS if rng.random() < share},
        read_latency=pick(rng, (1, 7, 64, 150)),
        write_latency=pick(rng, (1, 7, 64, 150)),
        outstanding=pick(rng, (2, 32, 32, 256)),
        order=pick(rng, orders),
        id_delays=pick(rng, ((), tuple(pick(rng, (0, 10, 100)) for _ in range(READ_IDS)))),
        interleave=pick(rng, (False, True)),
    )
