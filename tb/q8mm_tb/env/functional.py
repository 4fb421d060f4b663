"""Functional coverage: the cases that the benches must meet, whatever lines they run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import combinations, product

import numpy as np
from cocotb_coverage.coverage import CoverPoint, coverage_db

from q8mm.device import regmap
from q8mm.device.driver import Counters, Descriptor, Matrix
from q8mm.device.job import Job
from q8mm.simulator.config import LANE_VALUES, MODES, WEIGHT_FORMATS, Config
from q8mm_tb.env.port import CHANNELS
from q8mm_tb.env.stimulus import Traffic
from q8mm_tb.env.store import PAGE

_LEAST_HALF = {"zero": 0, "subnormal": 1, "normal": 0x400, "infinite": 0x7C00, "nan": 0x7C01}
_EXTENTS = ("0", "1", "under", "exact", "over", "over two")

BINS: Mapping[str, Sequence[Sequence[str]]] = {
    "m_against_tile": [_EXTENTS],
    "n_against_tile": [_EXTENTS],
    "k_against_chunk": [_EXTENTS],
    "partial_subtile": [("whole rows", "partial rows"), ("whole columns", "partial columns")],
    "format_by_scale": [WEIGHT_FORMATS, tuple(_LEAST_HALF)],
    "format_by_layout": [WEIGHT_FORMATS, ("dense", "strided")],
    "placement": [
        ("w", "x", "y", "sums", "addend"),
        ("aligned", "unaligned", "dense", "strided", "crosses a page", "above 4 GiB"),
    ],
    "feature": [MODES, ("alone", "stalled", "K of 0", "several tiles", "several chunks")],
    "feature_pair": [[" and ".join(pair) for pair in combinations(MODES, 2)]],
    "floats": [("bias", "residual", "sums in place", "addend in place")],
    "read_order": [("reordered", "interleaved")],
    "stalled_channel": [CHANNELS],
    "write_order": [("any", "data_first", "address_first")],
    "array_stall": [("load_stalls", "store_stalls", "sum_stalls")],
    "burst": [("ar", "aw"), ("one beat", "several beats", "ends a page", "starts a page")],
    "ending": [[name for name, _ in regmap.ERRORS.values()]],
}
"""Each point is the cross of its axes."""


def hit(point: str, *values: str) -> None:
    _samplers()[point](", ".join(values))


def sample_job(
    job: Job, descriptor: Descriptor, config: Config, traffic: Traffic, counters: Counters
) -> None:
    m, n, k = job.shape
    hit("m_against_tile", _extent(m, config.tile_m))
    hit("n_against_tile", _extent(n, config.tile_n))
    hit("k_against_chunk", _extent(k // LANE_VALUES, config.chunk_blocks))
    _sample_features(job, descriptor, config, traffic)
    if not job.macs:
        return
    rows, columns = ("partial" if rest else "whole" for rest in (n % config.rows, m % config.cols))
    hit("partial_subtile", f"{rows} rows", f"{columns} columns")
    w = job.dense_w()
    for kind in np.unique(np.digitize(w.blocks["d"].view("<u2") & 0x7FFF, list(_LEAST_HALF.values()))):
        hit("format_by_scale", job.w.format, list(_LEAST_HALF)[kind - 1])
    hit("format_by_layout", job.w.format, _layout(descriptor.w, w.data.shape[1]))
    sizes = {"w": w.data.shape[1], "x": job.x.data.shape[1], **dict.fromkeys(("y", "sums", "addend"), 4 * n)}
    for name, row_bytes in sizes.items():
        if not (matrix := getattr(descriptor, name)):
            continue
        hit("placement", name, "unaligned" if matrix.address % config.bus_bytes else "aligned")
        hit("placement", name, _layout(matrix, row_bytes))
        if matrix.address % PAGE + row_bytes > PAGE:
            hit("placement", name, "crosses a page")
        if matrix.address >> 32:
            hit("placement", name, "above 4 GiB")
    for channel in traffic.stalls:
        hit("stalled_channel", channel)
    hit("write_order", traffic.order)
    for cause in BINS["array_stall"][0]:
        if getattr(counters, cause):
            hit("array_stall", cause)


def _sample_features(job: Job, descriptor: Descriptor, config: Config, traffic: Traffic) -> None:
    m, n, k = job.shape
    cases = {
        "alone": len(job.features) == 1,
        "stalled": bool(traffic.stalls),
        "K of 0": k == 0,
        "several tiles": m > config.tile_m or n > 2 * config.tile_n,
        "several chunks": k > config.chunk_blocks * LANE_VALUES,
    }
    for feature, case in product(job.features, filter(cases.get, cases)):
        hit("feature", feature, case)
    for pair in combinations(job.features, 2):
        hit("feature_pair", " and ".join(pair))
    if descriptor.addend:
        hit("floats", "residual" if descriptor.addend.stride else "bias")
    for name in ("sums", "addend"):
        if getattr(descriptor, name) == descriptor.y:
            hit("floats", f"{name} in place")


def sample_burst(channel: str, address: int, beats: int, bus_bytes: int) -> None:
    hit("burst", channel, "one beat" if beats == 1 else "several beats")
    if address % PAGE == 0:
        hit("burst", channel, "starts a page")
    if (address + beats * bus_bytes) % PAGE == 0:
        hit("burst", channel, "ends a page")


def export(path: str) -> None:
    _samplers()
    coverage_db.export_to_xml(path)


@cache
def _samplers() -> dict[str, Callable[[str], None]]:
    return {
        point: CoverPoint(f"core.{point}", bins=[", ".join(each) for each in product(*axes)])(
            lambda value: None
        )
        for point, axes in BINS.items()
    }


def _extent(size: int, whole: int) -> str:
    if size < whole:
        return str(size) if size <= 1 else "under"
    return "exact" if size == whole else "over" if size <= 2 * whole else "over two"


def _layout(matrix: Matrix, row_bytes: int) -> str:
    return "dense" if matrix.stride == row_bytes else "strided"
