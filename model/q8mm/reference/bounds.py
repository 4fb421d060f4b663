"""What a job's stages can make of sums that are known only to lie within bounds."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from q8mm.device.job import Job, Output
from q8mm.formats import Format
from q8mm.formats.blocks import Floats
from q8mm.golden.rows import REDUCTIONS
from q8mm.golden.table import BORDERS
from q8mm.reference.exact import Doubles

_MOST_QUANT = 127
_HALF_STEP, _LEAST_HALF = float(np.finfo(np.float16).eps), float(np.finfo(np.float16).smallest_subnormal)


@np.errstate(all="ignore")
def reach(job: Job, sums: Floats, slack: Doubles) -> tuple[Floats, Floats]:
    """The least and the most value of each output, if each sum may be off by its `slack`."""
    low, high = _at_least(sums - slack), -_at_least(-sums - slack)
    stages = replace(job, quantize=False, reduce=None)
    first = replace(stages, relu=False, table=None, exp=False, factor=None)
    low, high = _hull(first.apply_stages(low), first.apply_stages(high))
    if job.relu:
        low, high = np.maximum(low, 0), np.maximum(high, 0)

    # The rest rises or falls steadily, but for turns at zero and at the borders between a table's lines.
    rest = replace(stages, addend=None, scale=None, relu=False)
    borders = BORDERS[:0] if job.table is None else np.append(BORDERS, np.nextafter(BORDERS, 0))
    least, most = _hull(rest.apply_stages(low.copy()), rest.apply_stages(high.copy()))
    for turn in np.array([*-borders, -0.0, 0.0, *borders], np.float32):
        least, most = _hull(least, most, rest.apply_stages(_within(turn, low, high)))

    if job.reduce:  # Each follows either the values or their magnitudes.
        rows = least, most, _within(np.float32(0), least, most), np.fmax(-least, most)
        reached = rows if job.reduce.startswith("inverse") else rows[:2]
        return _hull(*(REDUCTIONS[job.reduce](values, job.epsilon) for values in reached))
    if spec := job.output_format:  # A quant is off by half a step, and by what the step loses as fp16.
        peaks = np.fmax(-least, most).reshape(len(least), -1, spec.block).max(axis=-1)
        rounding = peaks * (0.5 / _MOST_QUANT + _HALF_STEP) + _MOST_QUANT * _LEAST_HALF
        return least - rounding.repeat(spec.block, axis=1), most + rounding.repeat(spec.block, axis=1)
    return least, most


@np.errstate(all="ignore")
def wrong_sums(spec: Format, output: Output) -> NDArray[np.bool_]:
    """For each quantised value, whether its block carries a sum that is not that of its quants."""
    fields = spec.unpack(output.view(spec.layout))
    quants = fields["q"]
    wrong = np.zeros(quants.shape[:-1], bool)
    if "bsums" in fields:
        wrong = (quants.reshape(*fields["bsums"].shape, -1).sum(axis=-1) != fields["bsums"]).any(axis=-1)
    elif "s" in fields:
        total = quants.sum(axis=-1)
        rounding = 2 * _HALF_STEP * np.abs(fields["s"]) + (np.abs(total) + 1) * _LEAST_HALF
        wrong = np.abs(fields["s"] - fields["d"] * total) > rounding
    return wrong.repeat(spec.block, axis=1)


def _at_least(values: Doubles) -> Floats:
    """Rounded up to float32."""
    rounded = values.astype(np.float32)
    return np.where(rounded < values, np.nextafter(rounded, np.inf), rounded)


def _within(value: np.float32, low: Floats, high: Floats) -> Floats:
    """The nearest to `value`. Unlike `np.clip`, it keeps the sign of a zero."""
    return np.where(value < low, low, np.where(value > high, high, value))


def _hull(*values: Floats) -> tuple[Floats, Floats]:
    return np.fmin.reduce(values), np.fmax.reduce(values)
