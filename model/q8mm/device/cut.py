"""How matmuls are divided: over a configuration's cores, into jobs, and into runs that start once.

Only shapes and the configuration decide, so cycles never depend on how many workers share the runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

from q8mm.device.driver import Counters
from q8mm.device.job import Job
from q8mm.formats import FORMATS
from q8mm.formats.blocks import FLOAT_BYTES
from q8mm.formats.sparse import PANEL_ROWS
from q8mm.simulator.config import LANE_VALUES, Config

# A run lasts this many times as long as starting and ending it can take, so those cost under 1%.
_STARTS = 128
_PIPELINE_CYCLES = 128
_SUM_LATENCY = 8


@dataclass(frozen=True)
class Work:
    """All that a job's cycles depend on, apart from the core and the stages."""

    format: str
    shape: tuple[int, int, int]
    density: float = 1.0
    """The size of compressed weights, as a share of the dense ones'."""

    @classmethod
    def of(cls, job: Job) -> Self:
        _, n, k = job.shape
        dense = n * job.w.spec.row_bytes(k)
        return cls(job.w.format, job.shape, job.w.nbytes / dense if dense else 1.0)

    @property
    def macs(self) -> int:
        m, n, k = self.shape
        return m * n * k

    @property
    def value_bytes(self) -> tuple[float, float]:
        """Of a weight, and of an activation."""
        w, x = FORMATS[self.format], FORMATS[self.format].activation
        return self.density * w.block_bytes / w.block, x.block_bytes / x.block

    def part(self, rows: slice, columns: slice) -> Self:
        return replace(self, shape=(rows.stop - rows.start, columns.stop - columns.start, self.shape[2]))

    def tile(self, config: Config) -> tuple[int, int]:
        if config.is_unit:
            return config.cols, config.rows * PANEL_ROWS
        return config.tile(superblocks=FORMATS[self.format].block > LANE_VALUES)

    def chunk(self, config: Config) -> int:
        """The values of K that are on chip at once. With few rows, chunks are deep: see q8mm_tiling.sv."""
        spec, (m, _, k) = FORMATS[self.format], self.shape
        depth = 0
        if m <= config.cols and config.bus_bytes >= 16:
            least = 0 if spec.block > LANE_VALUES else _SUM_LATENCY * config.bus_bytes
            depth = sum(spec.block_bytes * rows > least for rows in (PANEL_ROWS, PANEL_ROWS // 2))
        return min(max(config.chunk_blocks * LANE_VALUES, spec.block) << depth, k)

    def steps(self, config: Config) -> float:
        """The array's cycles, if it never waits for memory."""
        spec, (m, n, k) = FORMATS[self.format], self.shape
        subtiles = PANEL_ROWS // config.rows * -(-m // config.cols)
        if spec.block == LANE_VALUES:  # A step waits for the last one's sum.
            subtiles = max(subtiles, _SUM_LATENCY * -(-m // config.tile_m))
        return subtiles * -(-n // PANEL_ROWS) * k / LANE_VALUES * (9 / 8 if spec.mins else 1)

    def least_cycles(self, config: Config) -> float:
        return 1 + max(self._array_cycles(config), self._bus_cycles(config))

    def shortest_run(self, config: Config) -> float:
        """The cycles beside which a start of such a job hardly counts."""
        m, n, k = self.shape
        if config.is_unit:
            return _STARTS * (_PIPELINE_CYCLES + k / LANE_VALUES)
        m, k = min(m, self.tile(config)[0]), self.chunk(config)
        (w_bytes, x_bytes), rate = self.value_bytes, config.bus_bytes * config.bandwidth
        # The array waits for its first operands, or else the bus for the array's last steps.
        alone = (min(n, PANEL_ROWS) * w_bytes + m * x_bytes) * k / rate
        if self._bus_cycles(config) > self._array_cycles(config):
            alone = Work(self.format, (m, PANEL_ROWS, k)).steps(config)
        last_store = m * PANEL_ROWS * FLOAT_BYTES / rate
        return _STARTS * (config.read_latency + config.write_latency + _PIPELINE_CYCLES + alone + last_store)

    def _array_cycles(self, config: Config) -> float:
        m, n, k = self.shape
        return (m + -m % config.cols) * (n + -n % config.rows) * k / config.macs_per_cycle

    def _bus_cycles(self, config: Config) -> float:
        m, n, k = self.shape
        moved = max(-(-m // self.tile(config)[0]) * n * k * self.value_bytes[0], m * n * FLOAT_BYTES)
        return 0 if config.is_unit else moved / (config.bus_bytes * config.bandwidth)


class Piece(NamedTuple):
    """The rows and columns of y that one job computes, and which of the configuration's cores runs it."""

    core: int
    rows: slice
    columns: slice

    def along(self, axis: str, first: int, end: int) -> "Piece":
        span = slice(first, end)
        return self._replace(rows=span) if axis == "rows" else self._replace(columns=span)


def cut(config: Config, work: Work) -> Iterator[Piece]:
    """Each core gets a share of N, which is halved along M or N for as long as that costs under 1%.

    K is never cut. A job with a K of 0 may work along its rows, so it is shared and halved along M alone.
    """
    m, n, k = work.shape
    whole = Piece(0, slice(0, m), slice(0, n))
    # Jobs meet where tiles do, so the tiles stay those of the whole. A low tile is twice as wide.
    tile_m, tile_n = work.tile(config)
    steps = {"rows": tile_m, "columns": 2 * tile_n} if k else {"rows": tile_m}

    def halves(piece: Piece) -> Iterator[Piece]:
        spans: dict[str, slice] = {axis: getattr(piece, axis) for axis in steps}
        half, axis = max(((it.stop - it.start) // (2 * steps[a]) * steps[a], a) for a, it in spans.items())
        ends = spans[axis].start, spans[axis].start + half, spans[axis].stop
        smaller, larger = (piece.along(axis, *span) for span in pairwise(ends))
        part = work.part(smaller.rows, smaller.columns)
        if half and part.least_cycles(config) >= part.shortest_run(config):
            yield from (*halves(smaller), *halves(larger))
        else:
            yield piece

    axis, size, step = ("columns", n, PANEL_ROWS) if k else ("rows", m, 1)
    count = -(-size // step)
    ends = (min(-(-count * core // config.cores) * step, size) for core in range(config.cores + 1))
    for core, (first, end) in enumerate(pairwise(ends)):
        if first < end or core == 0:
            yield from halves(whole._replace(core=core).along(axis, first, end))


def runs(config: Config, bundles: Sequence[Sequence[Work]]) -> list[list[int]]:
    """Which of one core's bundles of jobs it takes in each start, by their indices."""
    costs = [sum(work.least_cycles(config) for work in bundle) for bundle in bundles]
    shortest = [max(work.shortest_run(config) for work in bundle) for bundle in bundles]
    short = [index for index, cost in enumerate(costs) if cost < shortest[index]]
    total, before = sum(costs[index] for index in short), 0.0
    # A power of two of them, about equally long, suits the most numbers of workers.
    count = 1 << int(total // max((shortest[index] for index in short), default=1)).bit_length() >> 1
    found = defaultdict(list, {(True, index): [index] for index in range(len(bundles))})
    for index in short:
        found[False, int((before + costs[index] / 2) * count / total)] += found.pop((True, index))
        before += costs[index]
    return sorted(found.values())


def side_by_side(counted: Iterable[tuple[int, Counters]]) -> Counters:
    """From each run's core and counters: the cycles of the slowest core, and the beats of all."""
    cores: defaultdict[int, Counters] = defaultdict(Counters)
    for core, counters in counted:
        cores[core] += counters
    slowest = max((cores[core] for core in sorted(cores)), key=lambda it: it.cycles, default=Counters())
    total = sum(cores.values(), Counters())
    return replace(slowest, read_beats=total.read_beats, write_beats=total.write_beats)
