"""A wrong result, told in the core's own terms: tile, lane and block."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from q8mm import golden
from q8mm.device.job import Job, Output
from q8mm.formats import FORMATS
from q8mm.simulator.config import Config

_MOST_BLOCKS = 256  # Of a longer sum, the middle is left out.
_MOST_RUNS = 8


def explain(job: Job, actual: Output, config: Config) -> str | None:
    """How `actual` differs from the golden model's output, or None if all bits agree."""
    expected = job.expected()
    wrong = golden.mismatches(actual, expected)
    if not len(wrong):
        return None
    if job.quantize:
        return _explain_blocks(job, actual, expected, wrong, config)
    m, n, k = job.shape
    row, column = map(int, wrong[0])
    got, wanted = actual[row, column], expected[row, column]
    rows, columns = wrong.T
    return "\n".join(
        [
            f"{len(wrong)} of {m * n} outputs differ in {m}×{n}×{k} {job.w.format} on {config.name}",
            f"  rows {runs(rows)}; columns {runs(columns)}",
            f"  lanes: x {runs(rows % config.cols)} of {config.cols}; "
            f"w {runs(columns % config.rows)} of {config.rows}",
            f"first: row {row}, column {column}, in tile ({row // config.tile_m}, {column // config.tile_n}) "
            f"of the {config.tile_m}×{config.tile_n} grid, "
            f"at ({row % config.tile_m}, {column % config.tile_n})",
            f"  RTL     {_number(got)}",
            f"  golden  {_number(wanted)}",
            f"  xor     {_bits(got) ^ _bits(wanted):#010x}",
            *_history(job, row, column, got),
        ]
    )


def _explain_blocks(
    job: Job, actual: Output, expected: Output, wrong: NDArray[np.intp], config: Config
) -> str:
    size, values = FORMATS["q8_0"].block_bytes, FORMATS["q8_0"].block
    row, byte = map(int, wrong[0])
    block, place = divmod(byte, size)
    column = block * values + max(place - (size - values), 0)
    return "\n".join(
        [
            f"{len(wrong)} quantised bytes differ in {'×'.join(map(str, job.shape))} on {config.name}",
            f"  rows {runs(wrong[:, 0])}; blocks {runs(wrong[:, 1] // size)}",
            f"first: row {row}, column {column}, in tile ({row // config.tile_m}, {column // config.tile_n})",
            f"  RTL     {actual[row, block * size :][:size].tobytes().hex()}",
            f"  golden  {expected[row, block * size :][:size].tobytes().hex()}",
            *_history(job, row, column, np.float32("nan")),
        ]
    )


def _history(job: Job, row: int, column: int, got: np.float32) -> list[str]:
    start = 0.0 if job.sums is None else job.sums[row, column]
    sums = golden.running_sums(job.dense_w(), job.x, row, column, start)
    used = [f"the job uses: {', '.join(job.features)}"] if job.features else []
    return [*used, "golden running sum after each block:", *_sums(sums, got)]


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
