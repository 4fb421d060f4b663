"""Continued sums, fused stages and sparse weights, alone and together, as far as the core has them."""

from dataclasses import replace

import numpy as np

from q8mm.device import regmap
from q8mm.device.job import Job
from q8mm.simulator.config import LANE_VALUES, MODES
from q8mm_tb.env.bench import MORE_FORMATS, Bench, core_test
from q8mm_tb.env.features import FLOATS, NO_TABLE, SIGNED_CORNERS, make_floats
from q8mm_tb.env.memory import READ_IDS
from q8mm_tb.env.stimulus import IN_PLACE, QUICK, STALLED, Place, Traffic, random_places


@core_test(needs=MODES)
def each_alone(bench: Bench) -> None:
    """Under stalls, in rows that are unaligned, strided and cross a page."""
    bench.set_traffic(STALLED)
    for feature in (*filter(bench.has.__contains__, MODES), "bias"):
        job = bench.job(bench.config.cols + 1, 64 if feature == "quantize" else 37, 5 * LANE_VALUES)
        y = Place(0xFF2, 2) if feature == "quantize" else Place(0xFF4, 4)
        floats = dict.fromkeys(("sums", "addend"), Place(0xFEC, 8))
        bench.check(bench.featured(job, [feature]), None, w=Place(0xFF4, 2), y=y, **floats)


@core_test(needs=MODES)
def any_float(bench: Bench) -> None:
    """With K = 0 the sums reach each stage as they are: subnormal, huge, infinite or NaN."""
    bench.set_traffic(QUICK)
    for floats in FLOATS:
        for stage in ("none", "add", "relu", "lookup", "quantize"):
            bench.check(bench.featured(bench.job(4, 32, 0), ["sums", stage], floats))
        bench.check(bench.featured(bench.job(3, 32, 64, scales="corners"), ["sums", "add"], floats))
    bench.check(bench.featured(bench.job(2, 32, 0), MODES))


@core_test(needs=MODES)
def every_format_with_stages(bench: Bench) -> None:
    """With K = 0 the output is the sums themselves, also in a format that has partial sums."""
    bench.set_traffic(QUICK)
    for format in bench.config.formats:
        bench.check(bench.featured(bench.job(2, 5, 0, format), ["sums"], "corners"))
        bench.check(bench.featured(bench.job(3, 5, 1, format, "corners"), ["sums"], "tiny"))
        bench.check(bench.featured(bench.job(1, 32, 1, format), ["sums", "bias", "relu", "quantize"]))


def _through_every_line(bench: Bench) -> Job:
    """Both ends of each line, and what lies beyond the first and the last."""
    starts = np.float32(1 / 32).view(np.uint32) + (np.arange(80, dtype=np.uint32) << 20)
    x = np.stack([starts, starts - 1]).view(np.float32)
    job = bench.featured(bench.job(4, 80, 0), ["sums", "add", "lookup"])
    return job if job.addend is None else replace(job, sums=None, addend=np.concatenate([x, -x]))


@core_test(needs=["lookup"])
def strobes_of_the_table(bench: Bench) -> None:
    """The table cannot be read, so a job shows what it holds."""
    bench.needs(MORE_FORMATS)
    bench.set_traffic(QUICK)
    job, table = _through_every_line(bench), bench.table.copy()
    bench.driver.load_table(bench.table)
    words = table.reshape(-1).view(np.uint8).reshape(-1, 4)
    for strobe, index in enumerate(bench.rng.permutation(len(words))[:48].tolist()):
        noise, lanes = make_floats(bench.rng, (1,), "ordinary"), strobe >> np.arange(4) & 1 == 1
        assert bench.port.write_lanes(regmap.TABLE[index], noise.view(np.uint32).item(), strobe % 16) == 0
        words[index, lanes] = noise.view(np.uint8)[lanes]
    bench.check_output(replace(job, table=table), bench.execute(job)[0])


@core_test(needs=["lookup"])
def every_line_of_the_table(bench: Bench) -> None:
    """Writes in mid-job are ignored."""

    def meddle() -> None:
        for offset in (*regmap.TABLE[:2], *regmap.TABLE[-2:]):
            bench.port.write_register(offset, 0)
        assert bench.driver.read(regmap.STATUS)["busy"]

    job = _through_every_line(bench)
    bench.set_traffic(Traffic(read_latency=2, write_latency=200))
    bench.check(job, meddle)
    bench.set_traffic(QUICK)
    bench.check(job)


@core_test(needs=["add"])
def every_pair_of_corner_floats(bench: Bench) -> None:
    """As sum and addend: among them overflow, Inf - Inf, and zeros of both signs. Then through ReLU."""
    bench.set_traffic(QUICK)
    job = bench.featured(bench.job(len(SIGNED_CORNERS), len(SIGNED_CORNERS), 0), ["sums", "add"])
    sums, addend = np.meshgrid(SIGNED_CORNERS, SIGNED_CORNERS)
    job = replace(job, sums=None if job.sums is None else sums, addend=addend)
    bench.check(job)
    if "relu" in bench.has:
        bench.check(replace(job, relu=True))


@core_test(needs=["quantize"])
def quants_on_ties(bench: Bench) -> None:
    """With 127 as the peak the scale is 1, so each half rounds away from zero."""
    bench.set_traffic(QUICK)
    job = bench.featured(bench.job(8, 32, 0), ["sums", "quantize"])
    if job.sums is not None:
        job.sums[...] = np.arange(-128, 128).reshape(8, 32) % 255 - 127 + 0.5
        job.sums[:, 5] = 127
        job.sums[...] = job.sums.clip(-127, 127)
    bench.check(job)


@core_test(needs=["sums", "add"], blocks=[0, 1, 3])
def sums_and_addend_of_one_pass(bench: Bench, blocks: int) -> None:
    """More rows than the result slots and the queue of floats can hold between them."""
    bench.set_traffic(QUICK)
    m = min(6 * bench.config.cols + 19, bench.config.tile_m)
    for addend in ("add", "bias"):
        bench.check(bench.featured(bench.job(m, 3, blocks * LANE_VALUES), ["sums", addend]))


@core_test(needs=MODES)
def several_tiles_and_chunks(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    config = bench.config
    k = (config.chunk_blocks + 1) * LANE_VALUES
    bench.check(bench.featured(bench.job(2, 2 * config.tile_n + 32, k), MODES))
    bench.check(bench.featured(bench.job(config.tile_m + 1, 2, k), NO_TABLE))
    bench.check(bench.featured(bench.job(config.tile_m // 2 + 1, 35, 13 * LANE_VALUES), ["sparse", "bias"]))


@core_test(needs=["sums", "add"])
def in_place(bench: Bench) -> None:
    """Each float is read before its result is written, even if reads are far slower than writes."""
    bench.set_traffic(Traffic(read_latency=60, write_latency=1))
    for name, feature in (("sums", "sums"), ("addend", "add")):
        if feature in bench.config.features:
            job = bench.featured(bench.job(bench.config.cols + 2, 41, 64), [feature, "relu"])
            bench.check(job, None, y=Place(0xFF4, 4), **{name: IN_PLACE})


@core_test(needs=["sparse", "sums", "add"], late=range(READ_IDS))
def one_id_is_late(bench: Bench, late: int) -> None:
    delays = tuple(150 * (id == late) for id in range(READ_IDS))
    bench.set_traffic(replace(QUICK, id_delays=delays, interleave=bool(late % 2)))
    job = bench.featured(bench.job(3, 70, 2 * LANE_VALUES), NO_TABLE)
    bench.check(job, None, **random_places(bench.rng, job))


@core_test()
def noise_on_idle_channels(bench: Bench) -> None:
    bench.set_traffic(STALLED)
    bench.port.babble_in_every_cycle()
    bench.check(bench.featured(bench.job(3, 32, 2 * LANE_VALUES), NO_TABLE))


@core_test(needs=["add", "relu", "quantize"])
def full_queues(bench: Bench) -> None:
    """Results cannot leave, so every queue of floats and segments fills."""
    bench.set_traffic(replace(QUICK, stalls={"aw": 0.97}))
    bench.check(bench.featured(bench.job(44, 32, 0), ["add", "relu", "quantize"]))
    bench.set_traffic(Traffic(read_latency=300, write_latency=2, outstanding=64))
    bench.check(bench.featured(bench.job(1, 12 * 32, LANE_VALUES), ["sparse", "sums"]))
