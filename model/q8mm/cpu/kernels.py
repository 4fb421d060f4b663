"""The compiled matmul of one format.

The float sums of an output must be added in order, so a vector holds one sum of each row of a *panel* of
weight rows. The integers of a block lie along its row, and so something has to be transposed:

- With few activation rows, each weight row is multiplied as it lies, and the products are transposed.
- With many, the weights are transposed, once, and then meet one pair of activations at a time.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce

import numpy as np

from q8mm.cpu.jit import CACHE_LINE, F32, I16, I32, Function, Value, vector
from q8mm.cpu.unpacking import PAIRS, STEP, floats, steps
from q8mm.formats import Format, QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.description import minimums_term

_FEW_ROWS = 2
_SLAB_ROWS = 128  # of activations, unpacked at once
_SLAB_VALUES = 1 << 21
_WORD = 4  # bytes of a float, of a dot product and of a pair
_STEP_BYTES = PAIRS * _WORD


def multiply(w: QTensor, x: QTensor, sums: Floats | None) -> Floats:
    """`sums + x @ w.T` for matrices that fit each other and are not empty."""
    m, (n, k) = len(x), w.shape
    if n <= _FEW_ROWS < m and w.spec is x.spec:  # Q8_0's term is symmetric, and this way panels are full.
        return np.ascontiguousarray(multiply(x, w, None if sums is None else sums.T).T)
    kernel = get_kernel(w.spec, m > _FEW_ROWS)
    y = np.zeros((m, n + -n % kernel.panel), np.float32)
    if sums is not None:
        y[:, :n] = sums
    blocks, slab = k // w.spec.block, max(min(m, _SLAB_ROWS, _SLAB_VALUES // k), 1)
    records = np.empty(slab * blocks * kernel.record_bytes, np.uint8)
    for top in range(0, m, slab):
        places = (number for a in (w.data, x.data[top:], y[top:]) for number in (a.ctypes.data, a.strides[0]))
        kernel.run(*places, min(slab, m - top), n, blocks, records.ctypes.data)
    return np.ascontiguousarray(y[:, :n])


@cache
def get_kernel(spec: Format, many_rows: bool) -> "_Kernel":
    return _ManyRows(spec) if many_rows else _FewRows(spec)


class _Kernel:
    """Writes the loops round a block, and compiles them. A *record* is an unpacked block of activations."""

    panel: int

    def __init__(self, spec: Format) -> None:
        self._spec, self._code = spec, Function(10)
        self._quant_steps = spec.block // STEP
        self._steps = self._quant_steps + bool(spec.mins)
        self._float_offsets = {
            name: self._steps * _STEP_BYTES + place * _WORD
            for place, name in enumerate(spec.activation.float_fields)
        }
        self.record_bytes = max(self._float_offsets.values()) + _WORD
        # The first sum starts from the seed. Where there are partial sums, it takes only the minimums.
        self._sum_count = 1 if spec.partial_sums == 1 else 1 + spec.partial_sums
        self._vector_bytes = self.panel * _WORD
        self._sums = self._code.room(self._sum_count * _SLAB_ROWS * self._vector_bytes)
        self._scratch = self._code.room(self._steps * self.panel * _STEP_BYTES)
        self._write(*self._code.arguments)
        self.run = self._code.compile()

    def _write(self, *arguments: Value) -> None:
        w, w_stride, x, x_stride, y, y_stride, m, n, blocks, records = arguments
        spec, loop = self._spec, self._code.loop
        with loop(blocks) as block, loop(m) as row:
            source = x + row * x_stride + block * spec.activation.block_bytes
            self._make_record(source, records + (block * m + row) * self.record_bytes)
        with loop(n, self.panel) as first:
            with loop(m) as row:
                self._sum(0, row).store((y + row * y_stride + first * _WORD).load(F32, self.panel))
                for index in range(1, self._sum_count):
                    self._sum(index, row).store(self._code.zeros(self.panel))
            # Past the last weight row a panel repeats that row.
            rows = [w + (first + lane).minimum(n - 1) * w_stride for lane in range(self.panel)]
            with loop(blocks) as block:
                offset = block * spec.block_bytes
                # The processor cannot foresee so many rows at once, so we fetch the next panel as one run.
                ahead = w + (first + self.panel) * w_stride + offset * self.panel
                for line in range(0, self.panel * spec.block_bytes, CACHE_LINE):
                    (ahead + line).prefetch()
                each = [floats(spec, row + offset) for row in rows]
                fields = {name: vector([found[name] for found in each]) for name in each[0]}

                def weights(lane: Value) -> list[Value]:
                    return steps(spec, spec, w + (first + lane).minimum(n - 1) * w_stride + offset)

                self._add_block(weights, fields, m, records + block * m * self.record_bytes)
            with loop(m) as row:
                total = _total(
                    self._sum(index, row).load(F32, self.panel) for index in range(self._sum_count)
                )
                (y + row * y_stride + first * _WORD).store(total)

    def _add_block(
        self, weights: Callable[[Value], list[Value]], fields: Mapping[str, Value], m: Value, records: Value
    ) -> None:
        """Add the terms of one block of a panel, whose steps `weights(lane)` reads, for `m` records."""
        raise NotImplementedError

    def _make_record(self, block: Value, record: Value) -> None:
        for place, step in enumerate(steps(self._spec.activation, self._spec, block)):
            (record + place * _STEP_BYTES).store(step)
        for name, value in floats(self._spec.activation, block).items():
            (record + self._float_offsets[name]).store(value)

    def _sum(self, index: int, row: Value) -> Value:
        return self._sums + (row + index * _SLAB_ROWS) * self._vector_bytes

    def _add_term(self, index: int, row: Value, dot: Value, w: Mapping[str, Value], record: Value) -> None:
        x = {name: (record + at).load(F32).splat(self.panel) for name, at in self._float_offsets.items()}
        term = minimums_term if self._spec.mins and index == 0 else self._spec.term
        total = self._sum(index, row)
        total.store(total.load(F32, self.panel) + term(dot.cast("sitofp", F32), w, x))

    def _places(self, step: Value | int) -> list[Value]:
        """The scratch holds eight words for each step of each weight row. One step's vectors lie here."""
        start = self._scratch + step * self.panel * _STEP_BYTES
        return [start + place * self._vector_bytes for place in range(PAIRS)]

    def _kept(self, step: Value | int) -> list[Value]:
        return [place.load(I32, self.panel) for place in self._places(step)]

    def _keep(self, step: int, lane: Value, words: Value) -> None:
        (self._scratch + (lane + step * self.panel) * _STEP_BYTES).store(words)


class _FewRows(_Kernel):
    panel = 8

    def _add_block(
        self, weights: Callable[[Value], list[Value]], fields: Mapping[str, Value], m: Value, records: Value
    ) -> None:
        with self._code.loop(m) as row:
            record = records + row * self.record_bytes
            x = [(record + step * _STEP_BYTES).load(I16, STEP) for step in range(self._steps)]
            with self._code.loop(self.panel) as lane:
                products = list(map(_pair_products, weights(lane), x))
                self._keep(0, lane, _total(products[: self._quant_steps]))
                if self._spec.mins:
                    self._keep(1, lane, products[-1])
            if self._spec.partial_sums == 1:
                self._add_term(0, row, _row_totals(self._kept(0)), fields, record)
                return
            for index, dot in enumerate(_transposed(self._kept(0)), 1):
                self._add_term(index, row, dot, fields, record)
            if self._spec.mins:
                self._add_term(0, row, _row_totals(self._kept(1)), fields, record)


class _ManyRows(_Kernel):
    panel = 16

    def _add_block(
        self, weights: Callable[[Value], list[Value]], fields: Mapping[str, Value], m: Value, records: Value
    ) -> None:
        with self._code.loop(self.panel) as lane:
            for index, integers in enumerate(weights(lane)):
                self._keep(index, lane, integers)
        with self._code.loop(self._steps) as step:
            for place, pairs in zip(self._places(step), _transposed(self._kept(step)), strict=True):
                place.store(pairs)
        for index, chosen in self._pairs_of_sums().items():
            w = [(self._scratch + pair * self._vector_bytes).load(I16, 2 * self.panel) for pair in chosen]
            with self._code.loop(m) as row:
                record = records + row * self.record_bytes
                x = [(record + pair * _WORD).load(I32).splat(self.panel) for pair in chosen]
                dot = _total(_pair_products(a, b.view(I16, len(a))) for a, b in zip(w, x, strict=True))
                self._add_term(index, row, dot, fields, record)

    def _pairs_of_sums(self) -> dict[int, range]:
        """For each sum that has a term, the pairs that make its dot product."""
        count, apart = self._quant_steps * PAIRS, self._spec.partial_sums
        found = {self._sum_count - apart + first: range(first, count, apart) for first in range(apart)}
        return found | {0: range(count, count + PAIRS)} if self._spec.mins else found


def _total(values: Iterable[Value]) -> Value:
    return reduce(operator.add, values)


def _pair_products(a: Value, b: Value) -> Value:
    """The dot product of each pair of int16, as int32. LLVM knows this pattern as one instruction."""
    products = a.cast("sext", I32) * b.cast("sext", I32)
    return products[0::2] + products[1::2]


def _unzipped(vectors: Sequence[Value], first: int) -> list[Value]:
    """Every second word of a run of vectors."""
    return [
        a.shuffle(b, range(first, 2 * len(a), 2)) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
    ]


def _transposed(vectors: list[Value]) -> list[Value]:
    """The columns of a matrix that lies in the vectors row after row, and has one row for each lane."""
    for _ in range(len(vectors).bit_length() - 1):
        vectors = _unzipped(vectors, 0) + _unzipped(vectors, 1)
    return vectors


def _row_totals(vectors: list[Value]) -> Value:
    """The sum of the columns of such a matrix."""
    while len(vectors) > 1:
        vectors = list(map(operator.add, _unzipped(vectors, 0), _unzipped(vectors, 1)))
    return vectors[0]
