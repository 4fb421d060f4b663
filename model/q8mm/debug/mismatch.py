"""A wrong result, told in the core's own terms: tile, lane and block."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm import golden
from q8mm.device.job import Job, Output
from q8mm.formats import Format
from q8mm.reference import GGML, Comparison, Reference
from q8mm.reference.comparison import first_quant
from q8mm.simulator.config import LANE_VALUES, Config

Origin = Callable[[Comparison], Iterable[str]]
"""Gives lines that tell where and when the first wrong output was made."""

_MOST_BLOCKS = 256  # Of a longer sum, the middle is left out.
_MOST_RUNS = 8


def explain(
    job: Job, actual: Output, config: Config, reference: Reference = GGML, origin: Origin | None = None
) -> str | None:
    """How `actual` differs from the reference's output, or None if it passes."""
    comparison = Comparison(job, actual, reference)
    if comparison:
        return None
    spec, (row, column) = job.output_format, first_output(comparison)
    lines = [f"{comparison.headline} in {describe(job)} on {config.name}"]
    lines += _first_block(comparison, spec, config) if spec else _first_value(comparison, config)
    lines += [*(origin(comparison) if origin else ()), *comparison.diagnosis()]
    if job.mode:
        lines.append(f"the job uses: {', '.join(mode_words(job))}")
    if reference.arithmetic.name == "ggml" and not job.stream:
        lines += _history(job, row, column, np.float32("nan") if spec else actual[row, column])
    return "\n".join(lines)


def first_output(comparison: Comparison) -> tuple[int, int]:
    """The row and the column of the first that is wrong. A wrong scale counts as its block's first."""
    row, place = comparison.mismatches[0].tolist()
    if not (spec := comparison.job.output_format):
        return row, place
    block, byte = divmod(place, spec.block_bytes)
    return row, block * spec.block + min(max(byte - first_quant(spec), 0), spec.block - 1)


def describe(job: Job) -> str:
    m, n, k = job.shape
    return f"{m}×{n} floats" if job.stream else f"{m}×{n}×{k} {job.w.format}"


def mode_words(job: Job) -> list[str]:
    """The fields of `mode` that the job sets, with the value of each that is more than a bit."""
    valued = {"reduce": f"reduce={job.reduce}", "y_format": f"y_format={job.y_format}"}
    return [valued.get(field, field) for field in job.mode]


def _first_value(comparison: Comparison, config: Config) -> list[str]:
    rows, columns = comparison.mismatches.T
    row, column = first_output(comparison)
    got, wanted = comparison.actual[row, column], comparison.expected[row, column]
    x_lanes, w_lanes = runs(rows % config.cols), runs(columns % config.rows)
    lanes = f"  lanes: x {x_lanes} of {config.cols}; w {w_lanes} of {config.rows}"
    return [
        f"  rows {runs(rows)}; columns {runs(columns)}",
        *[lanes] * (not comparison.job.stream),
        _place(comparison.job, row, column, config),
        *_beside(comparison, _number(got), _number(wanted)),
        f"  xor     {_bits(got) ^ _bits(wanted):#010x}",
    ]


def _first_block(comparison: Comparison, spec: Format, config: Config) -> list[str]:
    size = spec.block_bytes
    rows, places = comparison.mismatches.T
    row, column = first_output(comparison)
    block = column // spec.block
    got, wanted = (y[row, block * size :][:size].tobytes() for y in (comparison.actual, comparison.expected))
    return [
        f"  rows {runs(rows)}; blocks {runs(places // size)}",
        _place(comparison.job, row, column, config),
        *_beside(comparison, got.hex(), wanted.hex()),
    ]


def _place(job: Job, row: int, column: int, config: Config) -> str:
    if job.stream or config.is_unit:  # Neither has tiles.
        return f"first: row {row}, column {column}"
    high, wide = config.tile(superblocks=job.w.spec.block > LANE_VALUES)
    return (
        f"first: row {row}, column {column}, in tile ({row // high}, {column // wide}) "
        f"of the {high}×{wide} grid, at ({row % high}, {column % wide})"
    )


def _beside(comparison: Comparison, got: str, wanted: str) -> list[str]:
    label = {"ggml": "golden", "exact": "exact"}.get(comparison.reference.arithmetic.name, "yours")
    return [f"  RTL     {got}", f"  {label:8}{wanted}"]


def _history(job: Job, row: int, column: int, got: np.float32) -> list[str]:
    start = 0.0 if job.sums is None else job.sums[row, column]
    sums = golden.running_sums(job.dense_w(), job.x, row, column, start)
    return ["golden running sum after each block:", *_sums(sums, got)]


def _sums(sums: NDArray[np.float32], got: np.float32) -> list[str]:
    """A sum that equals the RTL's result shows where the core may have stopped adding."""
    equal = np.flatnonzero(sums.view(np.uint32) == _bits(got))[:1].tolist()
    ends = range(_MOST_BLOCKS // 2), range(len(sums) - _MOST_BLOCKS // 2, len(sums))
    shown = sorted(block for block in {*ends[0], *ends[1], *equal} if 0 <= block < len(sums))
    lines = []
    for previous, block in zip([-1, *shown], shown, strict=False):
        if block > previous + 1:
            lines.append(f"  ... q8mm.golden.running_sums has blocks {previous + 1} to {block - 1}")
        mark = "  <- the RTL's result" if block in equal else ""
        lines.append(f"  block {block:<4} {_number(sums[block])}{mark}")
    return lines


def _bits(value: np.float32) -> int:
    return int(value.view(np.uint32))


def _number(value: np.float32) -> str:
    return f"{_bits(value):#010x}  {value: .9g}"


def runs(indices: ArrayLike, most: int = _MOST_RUNS) -> str:
    """The distinct values, as in `0-3, 7`."""
    values = np.unique(indices)
    breaks = np.flatnonzero(np.diff(values) > 1)
    firsts, lasts = values[np.append(0, breaks + 1)], values[np.append(breaks, -1)]
    spans = [f"{a}-{b}" if b > a else f"{a}" for a, b in zip(firsts[:most], lasts, strict=False)]
    return ", ".join(spans) + (f", ... {values[-1]}" if len(firsts) > most else "")
