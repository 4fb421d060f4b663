"""How matmuls are divided: over a configuration's cores, into jobs, and into runs that start once.

Only shapes and the configuration decide, so cycles never depend on how many workers share the runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

from q8mm.device.descriptor import array_steps
from q8mm.device.driver import Counters
from q8mm.device.job import Job
from q8mm.formats import FORMATS
from q8mm.formats.blocks import FLOAT_BYTES
from q8mm.formats.sparse import PANEL_ROWS
from q8mm.simulator.config import LANE_VALUES, Config

# Work lasts this many times as long as all the starts that dividing it adds, so those cost under 1%.
_STARTS = 128
_PIPELINE_CYCLES = 128
_SUM_LATENCY = 8
_BUSY_BUS = 2 / 3  # of the cycles. Beyond that it has no time to make up for a start.
# A job with many rows opens with about so many short chunks, of so many values: see q8mm_tiling.sv.
_OPENING_CHUNKS, _OPENING_VALUES = 3, 256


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
    def whole(self) -> "Piece":
        return Piece(0, slice(0, self.shape[0]), slice(0, self.shape[1]))

    @property
    def value_bytes(self) -> tuple[float, float]:
        """Of a weight, and of an activation."""
        w, x = FORMATS[self.format], FORMATS[self.format].activation
        return self.density * w.block_bytes / w.block, x.block_bytes / x.block

    def part(self, rows: slice, columns: slice) -> "Work":
        return Work(
            self.format, (rows.stop - rows.start, columns.stop - columns.start, self.shape[2]), self.density
        )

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
        steps = array_steps(config, m, n, k)
        if config.is_unit:
            return steps
        if spec.block == LANE_VALUES:  # A step waits for the last one's sum.
            return max(steps, _SUM_LATENCY * -(-m // config.tile_m) * -(-n // PANEL_ROWS) * k / LANE_VALUES)
        return steps * 9 / 8 if spec.mins else steps

    def least_cycles(self, config: Config) -> float:
        return 1 + max(self.steps(config), self._bus_cycles(config))

    def start_cycles(self, config: Config) -> float:
        """About the most that it costs to run such a job by itself, and not as part of a larger one."""
        if config.is_unit:
            return _PIPELINE_CYCLES + self.shape[2] / LANE_VALUES
        (tile_m, tile_n), (w_bytes, x_bytes) = self.tile(config), self.value_bytes
        m, k, rate = min(self.shape[0], tile_m), self.chunk(config), config.bus_bytes * config.bandwidth
        trip = config.read_latency / config.outstanding  # of one row, however short
        if dram := config.dram:
            trip = max(trip, (dram.precharge_ns + dram.activate_ns) * config.clock_mhz / 1e3)

        def load(w_rows: int, values: int) -> float:
            return w_rows * max(values * w_bytes / rate, trip) + m * max(values * x_bytes / rate, trip)

        # A busy bus waits for the array's last steps. Otherwise the array waits for its first operands.
        if self._bus_cycles(config) > _BUSY_BUS * self.steps(config):
            last_steps = Work(self.format, (m, PANEL_ROWS, k)).steps(config)
            waits = max(load(0, k), self._added_bytes(config) / rate) + last_steps
        else:
            waits = load(PANEL_ROWS, min(k, _OPENING_VALUES) if self._opens(config) else k)
        if self._opens(config):
            hidden = Work(self.format, (m, tile_n, min(k, 2 * _OPENING_VALUES))).steps(config)
            waits += max(_OPENING_CHUNKS * load(tile_n, min(k, _OPENING_VALUES)) - hidden, 0)
        last_store = m * PANEL_ROWS * FLOAT_BYTES / rate
        return config.read_latency + config.write_latency + _PIPELINE_CYCLES + waits + last_store

    def added_traffic(self, config: Config) -> float:
        """What a cut adds to the job's bytes, as a share of them."""
        m, n, _ = self.shape
        if config.is_unit or not self.macs:
            return 0
        return self._added_bytes(config) / (self._read_bytes(config) + m * n * FLOAT_BYTES)

    def keeps_x(self, config: Config) -> bool:
        """Whether the activations are loaded once for all tiles along N."""
        return self.chunk(config) == self.shape[2]

    def _opens(self, config: Config) -> bool:
        m, _, k = self.shape
        return m > max(self.tile(config)[0] // 2, config.cols) and k > _OPENING_VALUES

    def _added_bytes(self, config: Config) -> float:
        (m, _, k), (tile_m, tile_n), opens = self.shape, self.tile(config), self._opens(config)
        # After short chunks, those of the first tile no longer begin where beats do.
        edges = opens * (_OPENING_CHUNKS + k / max(self.chunk(config), 1)) * (tile_m + tile_n)
        # Activations are not kept from a first tile of short chunks, or from another job along N.
        rows = opens * min(m, tile_m) + (m < 2 * tile_m) * m if self.keeps_x(config) else 0
        return edges * config.bus_bytes + rows * k * self.value_bytes[1]

    def _read_bytes(self, config: Config) -> float:
        """At the least."""
        (m, n, k), (tile_m, tile_n), (w_bytes, x_bytes) = self.shape, self.tile(config), self.value_bytes
        x_loads = 1 if self.keeps_x(config) else n / (tile_n if self._opens(config) else 2 * tile_n)
        return (-(-m // tile_m) * n * w_bytes + x_loads * m * x_bytes) * k

    def _bus_cycles(self, config: Config) -> float:
        m, n, _ = self.shape
        if config.is_unit:
            return 0
        return max(self._read_bytes(config), m * n * FLOAT_BYTES) / (config.bus_bytes * config.bandwidth)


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
    (m, n, k), whole = work.shape, work.whole
    if config.cores == 1 and work.least_cycles(config) < _STARTS * _PIPELINE_CYCLES:
        yield whole  # Finding that out in full would take as long as such a job.
        return
    # Jobs meet where tiles do, so the tiles stay those of the whole. A low tile is twice as wide.
    tile_m, tile_n = work.tile(config)
    steps = {"rows": tile_m, "columns": 2 * tile_n} if k else {"rows": tile_m}

    def halves(piece: Piece, spent: float) -> Iterator[Piece]:
        """`spent` is what the cuts so far have cost, as a share."""
        part = work.part(piece.rows, piece.columns)
        spans: dict[str, slice] = {axis: getattr(piece, axis) for axis in steps}
        sizes = {axis: _half(it.stop - it.start, steps[axis]) for axis, it in spans.items()}
        axis = "rows" if sizes["rows"] and part.keeps_x(config) else max(sizes, key=sizes.__getitem__)
        # The first cut gains the most, so it may take twice the bytes.
        traffic = part.added_traffic(config) / (1 if spent else 2)
        spent += max(part.start_cycles(config) / part.least_cycles(config), traffic)
        if sizes[axis] and spent * _STARTS <= 1:
            for span in pairwise((spans[axis].start, spans[axis].start + sizes[axis], spans[axis].stop)):
                yield from halves(piece.along(axis, *span), spent)
        else:
            yield piece

    axis, size, step = ("columns", n, PANEL_ROWS) if k else ("rows", m, 1)
    count = -(-size // step)
    ends = (min(-(-count * core // config.cores) * step, size) for core in range(config.cores + 1))
    for core, (first, end) in enumerate(pairwise(ends)):
        if first < end or core == 0:
            yield from halves(whole._replace(core=core).along(axis, first, end), 0)


def _half(size: int, step: int) -> int:
    """The nearest in whole steps, or 0 if that would leave less than one."""
    return (size + step) // (2 * step) * step if size >= 2 * step else 0


def runs(config: Config, bundles: Sequence[Sequence[Work]]) -> list[list[int]]:
    """Which of one core's bundles of jobs it takes in each start, by their indices: about equal shares."""
    if not bundles[1:]:
        return [[0]] if bundles else []
    costs = [sum(work.least_cycles(config) for work in bundle) for bundle in bundles]
    dearest = max(work.start_cycles(config) for work in set().union(*bundles))
    found, total, before = defaultdict(list), sum(costs), 0.0
    # The first start is free, and a power of two of them suits the most numbers of workers.
    count = 1 << int(1 + total / (_STARTS * dearest)).bit_length() - 1
    for index, cost in enumerate(costs):
        found[int((before + cost / 2) * count / total)].append(index)
        before += cost
    return list(found.values())


def side_by_side(counted: Iterable[tuple[int, Counters]]) -> Counters:
    """From each run's core and counters: the cycles of the slowest core, and the beats of all."""
    cores: dict[int, Counters] = {}
    for core, counters in counted:
        cores[core] = cores[core] + counters if core in cores else counters
    if len(cores) == 1:
        return cores[core]
    slowest = max((cores[core] for core in sorted(cores)), key=lambda it: it.cycles, default=Counters())
    total = sum(cores.values(), Counters())
    return replace(slowest, read_beats=total.read_beats, write_beats=total.write_beats)
