"""The jobs and queues that the soak draws: any format, feature, shape and bytes that a core takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from q8mm.device.job import Job, features_of
from q8mm.formats import FORMATS, Format, QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.samples import SCALES, random_tensor
from q8mm.formats.sparse import SparseTensor, compress
from q8mm.golden.rows import REDUCTIONS
from q8mm.golden.table import LINES
from q8mm.simulator.config import LANE_VALUES, Config

_FEATURE_SHARE = 0.2
_QUEUE_SHARE, _LONGEST_QUEUE = 0.15, 8
_ORDINARY_SHARE = 0.8
_USUAL_CYCLES, _MOST_CYCLES = 400, 20_000
_Q8_0 = FORMATS["q8_0"]


@dataclass(frozen=True)
class Drawn:
    job: Job
    after: int = 0
    """In a queue, how many jobs it waits for."""
    adds: int | None = None
    """The earlier job whose output takes the place of its addend."""


def random_start(rng: Generator, config: Config, most_jobs: int, *, in_range: bool) -> list[Drawn]:
    """The jobs of one start of the core: one alone, or a queue.

    With `in_range`, no term overflows or underflows float32, where no tolerance would hold.
    """
    queued = "queue" in config.features and rng.random() < _QUEUE_SHARE
    count = min(int(rng.integers(2, _LONGEST_QUEUE + 1)), most_jobs) if queued else 1
    table = _random_floats(rng, LINES, 2)  # One serves a whole queue.
    drawn: list[Drawn] = []
    for index in range(count):
        after = int(rng.integers(index + 1)) if rng.random() < 0.5 else 0
        source = drawn[after - 1].job if after else None
        if source and "add" in config.features and not (source.quantize or source.reduce):
            # The same shape, so that it can add that job's output, which is NaN if it is read too early.
            drawn.append(Drawn(replace(source, addend=source.new_output(), scale=None), after, after - 1))
        else:
            drawn.append(Drawn(any_job(rng, config, table, in_range=in_range), after))
    return drawn


def any_job(
    rng: Generator,
    config: Config,
    table: Floats,
    *,
    in_range: bool = False,
    feature_share: float = _FEATURE_SHARE,
    most_cycles: int = _MOST_CYCLES,
) -> Job:
    def uses(field: str, share: float = feature_share) -> bool:
        """Whether to set this field of `mode`."""
        return set(features_of([field])) <= set(config.features) and rng.random() < share

    stream = uses("stream")
    sparse = not stream and uses("sparse")
    spec = _Q8_0 if sparse else FORMATS[rng.choice(config.formats)]
    m, n, k = _random_shape(rng, config, spec.block, most_cycles)
    stages: dict[str, Any] = {"relu": uses("relu")}
    if stream and uses("reduce", 0.5):
        stages |= {"reduce": str(rng.choice(list(REDUCTIONS))), "epsilon": float(rng.choice((0, 2**-10)))}
    elif uses("quantize"):
        wanted = spec.activation if uses("y_format", 1) else _Q8_0
        made = wanted if stream or wanted.block == _Q8_0.block else _Q8_0
        stages |= {"quantize": True, "y_format": made.name}
        n += -n % made.block

    def operand(column: str) -> Floats:
        return _random_floats(rng, rng.choice((1, m)), 1 if uses(column, 0.4) else n)

    if uses("add"):
        stages["addend"] = operand("addend_column")
    elif uses("scale"):
        stages["scale"] = operand("addend_column")
    stages |= {"table": table} if uses("lookup") else {"exp": uses("exp")}
    if uses("mul"):
        stages["factor"] = operand("factor_column")
    if stream:
        return Job.streaming(_random_floats(rng, m, n), **stages)
    w, x = (_random_blocks(rng, *each, k, in_range) for each in ((spec, n), (spec.activation, m)))
    sums = _random_floats(rng, m, n) if uses("sums") else None
    return Job(_pruned(rng, w) if sparse else w, x, sums, **stages)


def _pruned(rng: Generator, w: QTensor) -> SparseTensor:
    blocks = w.blocks.copy()
    blocks["qs"] *= rng.random(blocks["qs"].shape) >= rng.random()
    return compress(QTensor(w.spec, blocks.view(np.uint8)))


def _random_shape(rng: Generator, config: Config, block: int, most_cycles: int) -> tuple[int, int, int]:
    """Mostly small, with sizes around the array's, the tile's and the chunk's, and now and then 0."""

    def size(edges: Sequence[int]) -> int:
        edge = edges[int(rng.integers(len(edges)))]
        near = edge + rng.integers(-1, 2) if rng.random() < 0.5 else rng.integers(1, 2 * edge + 2)
        return 0 if rng.random() < 0.002 else max(int(near), 1)

    budget = min(_USUAL_CYCLES / (1 - rng.random()) ** 0.6, most_cycles)
    while True:
        m, n = size((2, config.cols, config.tile_m)), size((2, config.rows, config.tile_n, 2 * config.tile_n))
        k = size((2, config.chunk_blocks)) * LANE_VALUES
        k += -k % block
        steps = max(m, config.cols) * max(n, config.rows) * k // config.macs_per_cycle
        beats = 0 if config.is_unit else ((m + n) * k + 4 * m * n) // config.bus_bytes
        if steps + beats <= budget:
            return m, n, k


def _random_blocks(rng: Generator, spec: Format, rows: int, k: int, in_range: bool) -> QTensor:
    """Random bytes. Most tensors get ordinary scales, some hard ones, and some keep the bytes as scales."""
    only_fp16 = "d" in spec.fields and spec.layout["d"] == np.float16
    if rng.random() < _ORDINARY_SHARE:
        return random_tensor(rng, spec, (rows, k))
    if in_range and not only_fp16:
        return random_tensor(rng, spec, (rows, k), "special")
    if rng.random() < 0.5:
        return random_tensor(rng, spec, (rows, k), str(rng.choice(SCALES[1:])))
    return QTensor(spec, rng.integers(256, size=(rows, spec.row_bytes(k)), dtype=np.uint8))


def _random_floats(rng: Generator, rows: int, columns: int) -> Floats:
    if rng.random() < 0.1:
        return rng.integers(1 << 32, size=(rows, columns), dtype=np.uint32).view(np.float32)
    return rng.standard_normal((rows, columns), np.float32)
