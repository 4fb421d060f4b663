"""Operands for the optional features: floats of every kind, tables and pruned weights."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from q8mm.device.job import Job
from q8mm.formats import QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.sparse import compress
from q8mm.golden.table import LINES
from q8mm.simulator.config import MODES
from q8mm_tb.env.stimulus import make_job

FLOATS = ("ordinary", "bits", "tiny", "corners")
"""Kinds of float32: over the table's range, any bits, in and near the subnormals, and corners."""

OPERANDS = {"matrix": (True, True), "row": (False, True), "column": (True, False), "scalar": (False, False)}
"""Kinds of addend and factor: whether each differs from row to row, and along a row."""

CORNERS = np.array(
    [
        0,
        1,
        0x7F_FFFF,
        0x80_0000,
        0x3D80_0000,
        0x3F80_0000,
        0x4180_0000,
        0x7F7F_FFFF,
        0x7F80_0000,
        0x7F80_0001,
    ],
    np.uint32,
)
SIGNED_CORNERS = np.concatenate([CORNERS, CORNERS | 0x8000_0000]).view(np.float32)

NO_TABLE = tuple(name for name in MODES if name != "lookup")
"""Loading a table is slow."""


def make_floats(rng: Generator, shape: tuple[int, ...], kind: str) -> Floats:
    bits = rng.integers(1 << 32, size=shape, dtype=np.uint32)
    if kind == "ordinary":
        bits &= 0x807F_FFFF
        bits |= rng.integers(121, 133, shape, np.uint32) << 23
    elif kind == "tiny":
        bits &= 0x81FF_FFFF
    elif kind == "corners":  # A row has only the first few, so that some blocks stay finite.
        chosen = rng.integers(rng.integers(1, len(CORNERS) + 1, (*shape[:-1], 1)), size=shape)
        bits &= 0x8000_0000
        bits |= CORNERS[chosen]
    return bits.view(np.float32)


def make_operand(rng: Generator, shape: tuple[int, ...], kind: str, floats: str = "ordinary") -> Floats:
    sizes = (size if varies else 1 for size, varies in zip(shape, OPERANDS[kind], strict=True))
    return make_floats(rng, tuple(sizes), floats)


def make_table(rng: Generator) -> Floats:
    """No two lines are alike, so a wrong choice of line shows."""
    return make_floats(rng, (LINES, 2), "ordinary")


def pruned(rng: Generator, w: QTensor, zeros: float | None = None) -> QTensor:
    """With no share given, each row has its own, from none to all."""
    blocks = w.blocks.copy()
    share = rng.choice((0, 0.1, 0.5, 0.5, 0.9, 1), (len(w), 1, 1)) if zeros is None else zeros
    quants = blocks["qs"]
    quants[quants == 0] = 1
    quants[rng.random(quants.shape) < share] = 0
    return QTensor(w.spec, blocks.view(np.uint8))


def through_every_unit(rng: Generator, m: int, n: int, table: Floats) -> list[Job]:
    """A few jobs that between them keep each pipeline of the core at work. A core may not have them all."""

    def stream(**stages: Any) -> Job:
        return Job.streaming(make_floats(rng, (m, n + -n % 256), "ordinary"), **stages)

    scalar = make_floats(rng, (1, 1), "ordinary")
    plain, *others = (make_job(rng, m, n, 256, format) for format in ("q8_0", "q5_1", "q4_K"))
    return [
        plain,
        *others,
        with_features(rng, plain, ["sparse", "sums", "relu"], "ordinary", table),
        stream(addend=scalar, relu=True, table=table, factor=scalar, quantize=True, y_format="q8_1"),
        stream(scale=scalar, exp=True, reduce="inverse_rms"),
        stream(reduce="cumsum"),
        stream(quantize=True, y_format="q8_K"),
    ]


def with_features(rng: Generator, job: Job, names: Collection[str], floats: str, table: Floats) -> Job:
    """A feature that the job's format or its N rules out is left out."""
    m, n, _ = job.shape
    addend_rows = 1 if "bias" in names else m if "add" in names else None
    return replace(
        job,
        w=compress(pruned(rng, job.dense_w())) if "sparse" in names and job.w.format == "q8_0" else job.w,
        sums=make_floats(rng, (m, n), floats) if "sums" in names else None,
        addend=None if addend_rows is None else make_floats(rng, (addend_rows, n), floats),
        relu="relu" in names,
        table=table if "lookup" in names else None,
        quantize="quantize" in names and n % 32 == 0,
    )
