"""Functional coverage: the cases that the benches must meet, whatever lines they run."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import combinations, pairwise, product
from typing import Any

import numpy as np
from cocotb_coverage.coverage import CoverPoint, coverage_db
from numpy.typing import NDArray

from q8mm.device import regmap
from q8mm.device.descriptor import MATRICES, WORD
from q8mm.device.driver import Counters, Descriptor, Matrix
from q8mm.device.job import OUTPUT_FORMATS, Job
from q8mm.formats import FORMATS, QTensor
from q8mm.golden.rows import REDUCTIONS
from q8mm.simulator.config import LANE_VALUES, MODES, WEIGHT_FORMATS, Config
from q8mm_tb.env.extents import ADDRESS_POWERS, REAL_K, SIZE_POWERS, STRIDE_POWERS, extents
from q8mm_tb.env.features import OPERANDS
from q8mm_tb.env.port import CHANNELS
from q8mm_tb.env.stimulus import Traffic
from q8mm_tb.env.store import PAGE

_SCALES = ("zero", "subnormal", "normal", "infinite", "nan")
_SCALED = [name for name, spec in FORMATS.items() if "d" in spec.fields]
_WIDE = [name for name in WEIGHT_FORMATS if name not in _SCALED or FORMATS[name].activation.name == "q8_K"]
"""Their terms can leave the range of normal floats."""
_ENDINGS = [name for name, _ in regmap.ERRORS.values()]
_EXTENTS = ("0", "1", "under", "exact", "over", "over two")
_FAR = ("crosses 4 GiB", "stride like dense", "stride like 0")
_WALKED = (*WEIGHT_FORMATS, "sparse", "sums", "add", "scale", "mul", "quantize", "stream", "reduce")
"""The formats, and the fields of `mode` that change how a matrix is walked."""


def power_of(value: int) -> str:
    """The highest that it holds."""
    return f"2^{value.bit_length() - 1}"


def _powers(powers: range) -> list[str]:
    return [power_of(1 << power) for power in powers]


BINS: Mapping[str, Sequence[Sequence[str]]] = {
    "m_against_tile": [_EXTENTS],
    "n_against_tile": [_EXTENTS],
    "k_against_chunk": [_EXTENTS],
    "partial_subtile": [("whole rows", "partial rows"), ("whole columns", "partial columns")],
    "format_by_scale": [_SCALED, _SCALES],
    "format_by_term": [_WIDE, ("subnormal", "infinite")],
    "format_by_case": [WEIGHT_FORMATS, ("dense", "strided", "several chunks", "continued sums", "real K")],
    "odd_weights": [("address", "stride")],
    "placement": [MATRICES, ("aligned", "unaligned", "dense", "strided", "at 0", "at the top")],
    "crossing": [(*MATRICES, "queue"), _powers(ADDRESS_POWERS)],
    "stride_like_dense": [MATRICES, _powers(STRIDE_POWERS)],
    "stride_like_0": [MATRICES, _powers(STRIDE_POWERS[7:])],  # Below 2^9, rows of Q8_K would overlap.
    "far": [_WALKED, _FAR],
    "sparse_offset": [_powers(STRIDE_POWERS[10:])],
    "size": [("M", "N"), _powers(SIZE_POWERS)],
    "size_of_k": [_powers(SIZE_POWERS[5:])],
    "queue_length": [_powers(SIZE_POWERS[2:])],
    "feature": [MODES, ("alone", "stalled", "K of 0", "several tiles", "several chunks")],
    "feature_pair": [[" and ".join(pair) for pair in combinations(MODES, 2)]],
    "floats": [("bias", "residual", "sums in place", "addend in place")],
    "operand": [("addend", "scale", "factor"), list(OPERANDS), ("matmul", "stream")],
    "reduction": [list(REDUCTIONS), ("one float", "part of a segment", "whole segments")],
    "output_format": [
        [*(f"{name} of a stream" for name in OUTPUT_FORMATS), "q8_0 of a matmul", "q8_1 of a matmul"]
    ],
    "read_order": [("reordered", "interleaved")],
    "stalled_channel": [CHANNELS],
    "write_order": [("any", "data_first", "address_first")],
    "array_stall": [("load_stalls", "store_stalls", "sum_stalls")],
    "burst": [("ar", "aw"), ("one beat", "several beats", "ends a page", "starts a page")],
    "ending": [_ENDINGS],
    "queue": [("no job", "one job", "many jobs", "unaligned", "a wait", "an empty job")],
    "queue_feature": [(*MODES, "stream", "scale", "exp", "mul", "reduce"), ("comes", "stays", "goes")],
    "queue_ending": [_ENDINGS],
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
    _sample_stages(job)
    sample_sizes(m, n, k)
    _sample_places(job, descriptor, config)
    if not job.macs:
        return
    rows, columns = ("partial" if rest else "whole" for rest in (n % config.rows, m % config.cols))
    hit("partial_subtile", f"{rows} rows", f"{columns} columns")
    w = job.dense_w()
    _sample_scales(w, job.x)
    hit("format_by_case", w.format, _layout(descriptor.w, w.data.shape[1]))
    if k > config.chunk_blocks * LANE_VALUES:
        hit("format_by_case", w.format, "several chunks")
    if k >= REAL_K[-1]:
        hit("format_by_case", w.format, "real K")
    if job.sums is not None:
        hit("format_by_case", w.format, "continued sums")
    for name, value in vars(descriptor.w).items():
        if value % 2:
            hit("odd_weights", name)
    for channel in traffic.stalls:
        hit("stalled_channel", channel)
    hit("write_order", traffic.order)
    for cause in BINS["array_stall"][0]:
        if getattr(counters, cause):
            hit("array_stall", cause)


def sample_queue(descriptors: Sequence[Descriptor], address: int, config: Config) -> None:
    cases = {
        "no job": not descriptors,
        "one job": len(descriptors) == 1,
        "many jobs": len(descriptors) > 4,
        "unaligned": address % config.bus_bytes,
        "a wait": any(job.after for job in descriptors),
        "an empty job": any(job.m * job.n == 0 for job in descriptors),
    }
    for case in filter(cases.get, cases):
        hit("queue", case)
    if descriptors:
        hit("crossing", "queue", _crossed(address, 4 * len(regmap.DESCRIPTOR)))
    for one, other in pairwise(set(job.mode) for job in descriptors):
        for change, features in (("comes", other - one), ("stays", one & other), ("goes", one - other)):
            for feature in features:
                hit("queue_feature", feature, change)


def sample_sizes(m: int, n: int, k: int) -> None:
    hit("size", "M", power_of(m))
    hit("size", "N", power_of(n))
    hit("size_of_k", power_of(k))


def _sample_places(job: Job, descriptor: Descriptor, config: Config) -> None:
    for name, extent in extents(job).items():
        matrix = getattr(descriptor, name)
        if not extent.rows * extent.row_bytes:
            continue
        hit("placement", name, "unaligned" if matrix.address % config.bus_bytes else "aligned")
        hit("placement", name, _layout(matrix, extent.row_bytes))
        if matrix.address == 0:
            hit("placement", name, "at 0")
        if matrix.address + extent.rows * extent.row_bytes == 1 << ADDRESS_POWERS.stop:
            hit("placement", name, "at the top")
        hit("crossing", name, _crossed(matrix.address, extent.row_bytes))
        far = [_FAR[0]] * (matrix.address % WORD + extent.row_bytes > WORD)
        for special, alias in ((extent.row_bytes, "dense"), (0, "0")):
            if extent.rows > 1 and (rest := matrix.stride - special).bit_count() == 1:
                hit(f"stride_like_{alias}", name, power_of(rest))
                far += [f"stride like {alias}"] * (rest >= 1 << 16)
        for walked, case in product((job.w.format, *job.mode), far):
            hit("far", walked, case)


def _crossed(address: int, size: int) -> str:
    """The highest power of two of which a multiple lies within these bytes."""
    return power_of(address ^ (address + size - 1))


def _sample_stages(job: Job) -> None:
    source, n = "stream" if job.stream else "matmul", job.shape[1]
    kinds = {varies: kind for kind, varies in OPERANDS.items()}
    for name in BINS["operand"][0]:
        if (operand := getattr(job, name)) is not None:
            hit("operand", name, kinds[operand.shape[0] > 1, operand.shape[1] > 1], source)
    if job.reduce:
        extent = "one float" if n == 1 else "part of a segment" if n % LANE_VALUES else "whole segments"
        hit("reduction", job.reduce, extent)
    if job.quantize:
        hit("output_format", f"{job.y_format} of a {source}")


def _sample_scales(w: QTensor, x: QTensor) -> None:
    for tensor in (w, x):
        if tensor.format in _SCALED:
            for kind in _kinds(tensor.blocks["d"]):
                hit("format_by_scale", tensor.format, kind)
    if w.format in _WIDE:
        dw, dx = (tensor.spec.unpack(tensor.blocks)["d"] for tensor in (w, x))
        with np.errstate(all="ignore"):
            products = (dw[:, None] * dx)[np.isfinite(dw)[:, None] & np.isfinite(dx)]
        for kind in _kinds(products) & set(BINS["format_by_term"][1]):
            hit("format_by_term", w.format, kind)


def _kinds(floats: NDArray[Any]) -> set[str]:
    info = np.finfo(floats.dtype)
    unsigned = np.dtype(f"u{floats.itemsize}")
    starts = np.array([0, info.smallest_subnormal, info.smallest_normal, np.inf], floats.dtype).view(unsigned)
    kinds = np.digitize(np.abs(floats).view(unsigned), [*starts, starts[-1] + 1])
    return {_SCALES[kind - 1] for kind in np.unique(kinds)}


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
