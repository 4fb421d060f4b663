"""Jobs at the corners: page boundaries, unaligned tails, edge tiles, empty sizes and every format."""

from dataclasses import replace

import numpy as np

from q8mm.formats import QTensor
from q8mm.formats.samples import SCALES
from q8mm.simulator.config import LANE_VALUES
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.memory import WriteOrder
from q8mm_tb.env.port import MEMORY_CHANNELS
from q8mm_tb.env.stimulus import QUICK, Place, Traffic


@core_test(scales=SCALES)
def every_format(bench: Bench, scales: str) -> None:
    bench.set_traffic(QUICK)
    config = bench.config
    for format in config.formats:
        bench.check(bench.job(config.cols + 2, config.rows + 5, 3 * LANE_VALUES, format, scales))


@core_test()
def every_pair_of_corner_scales(bench: Bench) -> None:
    """Zero, subnormal, largest, infinite and NaN weight scales, each against each activation scale."""
    bench.set_traffic(QUICK)
    halves = np.array([0, 1, 0x83FF, 0x3C00, 0x7BFF, 0xFC00, 0x7C01], np.uint16).view(np.float16)
    for format in bench.config.formats:
        job = bench.job(len(halves), len(halves), 2 * LANE_VALUES, format)
        operands = {name: getattr(job, name).blocks.copy() for name in "wx"}
        for blocks in operands.values():
            blocks["d"][:, 1] = halves
        w, x = (QTensor(getattr(job, name).spec, blocks.view(np.uint8)) for name, blocks in operands.items())
        bench.check(replace(job, w=w, x=x), w=Place(0, 2))


@core_test()
def page_boundaries(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    for offset in (0xFF0, 0xFDE):
        bench.check(bench.job(2, 19, 64), w=Place(offset), x=Place(offset), y=Place(0xFFC))
    bench.check(bench.job(1, 2, 8192), w=Place(0xFF0), x=Place(0xFDE), y=Place(0xFFC))


@core_test()
def longest_bursts(bench: Bench) -> None:
    """Rows that lie back to back are read as one range, of more than a page."""
    bench.set_traffic(QUICK)
    bench.check(bench.job(1, 32, bench.config.chunk_blocks * LANE_VALUES), w=Place(2))


@core_test(k=[32, 96])
def unaligned_tails(bench: Bench, k: int) -> None:
    """A stride of 2 more than a whole number of beats starts a row at each even offset in a beat."""
    bench.set_traffic(QUICK)
    bus = bench.config.bus_bytes
    for format in bench.config.formats:
        rows = bus // 2
        for m, n in ((rows, 1), (1, rows)) if format == "q8_0" else ((2, rows),):
            job = bench.job(m, n, k, format)
            w, x = (Place(2, (2 - operand.data.shape[1]) % bus) for operand in (job.w, job.x))
            bench.check(job, w=w, x=x, y=Place(4, (4 - 4 * n) % bus))


@core_test(edge=["array", "tile"])
def edge_tiles(bench: Bench, edge: str) -> None:
    """Each of 1, T−1, T, T+1 and 2T+1 on each axis. What lies beyond an edge is poisoned with NaN."""
    bench.set_traffic(QUICK)
    config = bench.config
    edges = (config.cols, config.rows) if edge == "array" else (config.tile_m, config.tile_n)
    ms, ns = ([1, max(size - 1, 1), size, size + 1, 2 * size + 1] for size in edges)
    for m, n in zip(ms, ns[::-1], strict=True):
        bench.check(bench.job(m, n + (m == n), LANE_VALUES))


@core_test()
def several_tiles_and_chunks(bench: Bench) -> None:
    """Sums wait on chip from chunk to chunk, in more than one tile along each axis."""
    bench.set_traffic(QUICK)
    config = bench.config
    k = (config.chunk_blocks + 1) * LANE_VALUES
    bench.check(bench.job(2, 2 * config.tile_n + 33, k), w=Place(6), x=Place(2, 2), y=Place(8))
    bench.check(bench.job(config.tile_m + 1, 2, k), x=Place(6), y=Place(4, 8))
    bench.check(bench.job(config.tile_m // 2 + 1, 3, 13 * LANE_VALUES))


@core_test()
def zero_sizes(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    for m, n, k in ((0, 3, 32), (3, 0, 32), (3, 35, 0), (0, 0, 0)):
        job = bench.job(m, n, k, bench.config.formats[-1], "special")
        y, counters = bench.execute(job)
        assert y.tobytes() == np.zeros((m, n), np.float32).tobytes()
        assert counters.read_beats == 0
        bench.check(bench.job(2, 3, 64))


@core_test()
def new_scales_under_stalls(bench: Bench) -> None:
    """A scale that meets its quants a stage early or late shows only when neighbours differ."""
    bench.set_traffic(replace(QUICK, stalls=dict.fromkeys(MEMORY_CHANNELS, 0.5)))
    for format in dict.fromkeys((bench.config.formats[0], bench.config.formats[-1])):
        bench.check(bench.job(bench.config.cols + 1, 9, 6 * LANE_VALUES, format))


@core_test(order=["data_first", "address_first"])
def write_orders(bench: Bench, order: WriteOrder) -> None:
    """A slave may wait for WVALID before it raises AWREADY, or for AWVALID before WREADY."""
    bench.set_traffic(replace(QUICK, order=order))
    bench.check(bench.job(5, 37, 32), y=Place(0xF84, 4))


@core_test()
def late_responses(bench: Bench) -> None:
    bench.set_traffic(Traffic(read_latency=2, write_latency=200))
    bench.check(bench.job(3, 37, 32))


@core_test()
def most_bursts_in_flight(bench: Bench) -> None:
    """A deep, slow memory lets every queue and counter of the core fill."""
    bench.set_traffic(Traffic(read_latency=400, write_latency=1000, outstanding=1024))
    bench.check(bench.job(160, 1, 32), x=Place(0, 2))
    bench.check(bench.job(1, 400, 32, bench.config.formats[-1]))


@core_test(channel=["aw", "w"])
def store_backpressure(bench: Bench, channel: str) -> None:
    """Results come quicker than they leave, so the array has to wait for room."""
    bench.set_traffic(replace(QUICK, stalls={channel: 0.9}))
    bench.check(bench.job(7 * bench.config.cols, 5, 32), y=Place(4))
    bench.check(bench.job(1, 8 * 32, 0))
