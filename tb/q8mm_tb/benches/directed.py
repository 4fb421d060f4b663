"""Jobs at the corners: page boundaries, unaligned tails, edge tiles, empty sizes and every format."""

from dataclasses import replace

import numpy as np

from q8mm.formats import FORMATS, QTensor
from q8mm.formats.samples import SCALES
from q8mm.simulator.config import LANE_VALUES
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.memory import WriteOrder
from q8mm_tb.env.port import MEMORY_CHANNELS
from q8mm_tb.env.stimulus import QUICK, Place, Traffic, weight_alignment

# By the size of the field: MXFP4's exponent, fp16 and float32.
_CORNER_SCALES = {
    1: (0, 1, 2, 20, 128, 240, 254, 255),
    2: (0, 1, 0x83FF, 0x0400, 0x3C00, 0x7BFF, 0xFC00, 0x7C01),
    4: (0, 1, 0x807F_FFFF, 0x0412_3457, 0x7612_3457, 0x7F7F_FFFF, 0xFF80_0000, 0x7F80_0001),
}
_CORNERS = 8
_K_QUANTS = ("q4_K", "q6_K")  # With minimums, and without.


def _unlike(bench: Bench) -> list[str]:
    """The core's formats that differ most in their activations and their terms."""
    return [name for name in ("q8_0", "q5_1", "q4_K", "mxfp4") if name in bench.has]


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

    def with_corners(tensor: QTensor, along_k: slice) -> QTensor:
        blocks = tensor.blocks.copy()
        field = blocks["d" if "d" in tensor.spec.fields else "e"]
        corners = np.array(_CORNER_SCALES[field.itemsize], f"u{field.itemsize}").view(field.dtype)
        field[:, along_k] = corners[:, None]
        return QTensor(tensor.spec, blocks.view(np.uint8))

    for format in bench.config.formats:
        spec = FORMATS[format]
        job = bench.job(_CORNERS, _CORNERS, 2 * spec.block, format)
        # Beside an ordinary term, a subnormal one would not show.
        wide = spec.block > LANE_VALUES or "e" in spec.fields
        for along_k in (slice(1, 2), slice(2))[: 1 + wide]:
            w, x = with_corners(job.dense_w(), along_k), with_corners(job.x, along_k)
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


@core_test(blocks=[1, 3])
def unaligned_tails(bench: Bench, blocks: int) -> None:
    """A stride of one step more than a whole number of beats starts a row at each legal offset in a beat."""
    bench.set_traffic(QUICK)
    bus = bench.config.bus_bytes
    for format in bench.config.formats:
        step = weight_alignment(format)
        shapes = [(1, bus // step), *[(bus // 2, 1)] * (format in _unlike(bench))]
        for m, n in shapes:
            job = bench.job(m, n, blocks * FORMATS[format].block, format)
            w, x = (Place(by, (by - it.data.shape[1]) % bus) for it, by in ((job.w, step), (job.x, 2)))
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
def every_format_over_several_chunks(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    for format in bench.config.formats:
        bench.check(
            bench.job(bench.config.cols + 1, 3, (bench.config.chunk_blocks + 1) * LANE_VALUES, format)
        )


@core_test(chunks=[1, 2, 8])
def long_rows(bench: Bench, chunks: int) -> None:
    """With few activation rows, chunks are two or four times as long, and the longest have half a panel."""
    bench.set_traffic(QUICK)
    config = bench.config
    k = (chunks * config.chunk_blocks + 1) * LANE_VALUES
    for at, format in enumerate(config.formats):
        n = 17 if chunks < 8 and format in _unlike(bench) else 2
        bench.check(bench.job((1, config.cols)[at % 2], n, k, format), w=Place(2, 2 * (at % 3)))
    if chunks == 2:
        bench.check(bench.featured(bench.job(1, 64, k), ["sums", "bias", "quantize"]))
        bench.check(bench.featured(bench.job(1, 35, k), ["sums", "bias"]))


@core_test(needs=_K_QUANTS)
def partial_sums_in_several_tiles(bench: Bench) -> None:
    """A K-quant output has eight or nine sums, so its tiles are smaller, and it ends with further steps."""
    bench.set_traffic(QUICK)
    config = bench.config
    k = (config.chunk_blocks + 1) * LANE_VALUES
    for format in filter(bench.has.__contains__, _K_QUANTS):
        bench.check(bench.job(1, 33, k, format), w=Place(6), y=Place(8))
        bench.check(bench.job(1, 4 * config.tile_n + 1, 1, format))
        bench.check(bench.job(config.tile_m // 2 + 1, 3, k, format), x=Place(6, 2))
        bench.check(bench.job(4 * config.cols + 1, 35, 1, format))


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
    for format in _unlike(bench):
        bench.check(bench.job(bench.config.cols + 1, 9, 9 * LANE_VALUES, format))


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


@core_test()
def tails_under_backpressure(bench: Bench) -> None:
    """Rows of y start at each offset in a beat, so their tails spill while the beats are held back."""
    for share, n, features in ((0.8, 32, []), (0.5, 32, []), (0.7, 21, []), (0.7, 32, ["quantize"])):
        bench.set_traffic(replace(QUICK, stalls={"w": share}))
        job = bench.featured(bench.job(32, n, 32), features)
        step = 2 if job.quantize else 4
        bench.check(job, y=Place(step, (step - job.new_output()[0].nbytes) % bench.config.bus_bytes))


@core_test(channel=["aw", "w"])
def store_backpressure(bench: Bench, channel: str) -> None:
    """Results come quicker than they leave, so the array has to wait for room."""
    bench.set_traffic(replace(QUICK, stalls={channel: 0.9}))
    bench.check(bench.job(7 * bench.config.cols, 5, 32), y=Place(4))
    bench.check(bench.job(1, 8 * 32, 0))
