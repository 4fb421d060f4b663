"""What a core would count for an op, by formula. It ranks configurations, so that only a few are built."""

from collections import Counter
from math import ceil

from q8mm.device.cut import Work
from q8mm.device.driver import Counters
from q8mm.formats.sparse import PANEL_ROWS
from q8mm.profile.llama import Node
from q8mm.simulator.config import Config

_START_CYCLES = 250
_SEGMENT_BYTES = 4 * PANEL_ROWS  # Results are written so many at a time.


def estimate(config: Config, node: Node) -> Counters:
    op, (n, k) = node.op, node.op.w_shape[2:]
    share = min(ceil(n / PANEL_ROWS / config.cores) * PANEL_ROWS, n)
    jobs = (
        _job(config, Work(op.w_type, (m, share, k))) * count for m, count in Counter(op.rows_of_jobs).items()
    )
    one = sum(jobs, Counters(cycles=_START_CYCLES))
    return Counters(
        one.cycles, read_beats=one.read_beats * config.cores, write_beats=one.write_beats * config.cores
    )


def _job(config: Config, work: Work) -> Counters:
    (m, n, k), (tile_m, tile_n), (w_bytes, x_bytes) = work.shape, work.tile(config), work.value_bytes
    bus, bands = config.bus_bytes, ceil(m / tile_m)
    tile_n *= 2 if config.cols <= tile_m // 2 >= m else 1
    chunk, steps = work.chunk(config), work.steps(config)

    # Each operand's rows: how many are read or written, their bytes, and how many of those lie together.
    x_loads = 1 if chunk == k else ceil(n / tile_n)
    reads = [(bands * n, k * w_bytes, chunk * w_bytes), (x_loads * m, k * x_bytes, chunk * x_bytes)]
    writes = (m, 4.0 * n, float(min(_SEGMENT_BYTES, 4 * n)))

    def beats(rows: int, size: float, run: float) -> float:
        return rows * size / bus * (1 if run == size or (not run % bus and not size % bus) else 1 + bus / run)

    read, written = sum(beats(*each) for each in reads), beats(*writes)
    times = [steps, read / config.bandwidth, written / config.bandwidth]
    if dram := config.dram:
        opening = max(dram.bank_switch_ns + dram.activate_ns + dram.precharge_ns / 2, 0)
        rows_opened = sum(
            rows * size / run * min(size / dram.row_bytes, 1) for rows, size, run in (*reads, writes)
        )
        turns = min(m * n / PANEL_ROWS, bands * n) * (2 * dram.turnaround_ns + opening)
        busy = (read + written) * bus / dram.gb_s + rows_opened * opening + turns
        times.append(busy / (1 - dram.refresh_ns / dram.refresh_interval_ns) * config.clock_mhz / 1e3)
    # The array and the memory overlap well, unless they are nearly equally busy.
    cycles = (steps**8 + max(times[1:]) ** 8) ** (1 / 8)
    return Counters(round(cycles), read_beats=round(read), write_beats=round(written))
