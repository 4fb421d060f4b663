"""The exact sum of a dot product's terms, and the sum of their magnitudes.

A term is a product that ggml rounds and adds: a scale of `w`, a scale of `x` and an integer dot product. A
block has one term, or eight in a K-quant, and one more if its format has minimums.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.formats import Format, QTensor
from q8mm.formats.blocks import Floats
from q8mm.reference.blas import one_thread

Doubles = NDArray[np.float64]

_TILE_ROWS = 1024
_TILE_VALUES = 1 << 21
_SPLIT = 2.0**14
"""Two scales have 35 bits between them, and a dot product 28. Float64 holds them times half of it."""


@dataclass(frozen=True)
class _Factors:
    """One operand's side of G terms in each of R rows."""

    scales: Doubles  # (R, G)
    quants: NDArray[Any]  # (R, G, L)

    @cached_property
    def values(self) -> Doubles:
        """(R, G, L), and exact."""
        values: Doubles = np.multiply(self.quants, self.scales[..., None], order="C")
        return values


def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """`sums + xq @ w.T` for matrices, with nothing rounded but each output, once."""
    y = np.zeros((len(xq), len(w)), np.float32) if sums is None else sums.copy()
    with np.errstate(all="ignore"), one_thread():
        for tile, pairs in _tiles(w, xq):
            y[tile] = _exact_tile(pairs, y[tile].astype(np.float64))
    return y


def magnitudes(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Doubles:
    """For each output, the sum of its terms' magnitudes. A value of `sums` counts as a term."""
    total = np.zeros((len(xq), len(w))) if sums is None else np.abs(sums, dtype=np.float64)
    with np.errstate(all="ignore"), one_thread():
        for tile, pairs in _tiles(w, xq):
            step = max(_TILE_VALUES // total[tile].size, 1)
            for a, b in pairs:
                of_w, of_x = a.values.transpose(1, 2, 0), b.values.transpose(1, 0, 2)
                for first in range(0, len(of_w), step):
                    terms = of_x[first : first + step] @ of_w[first : first + step]
                    total[tile] += np.abs(terms, out=terms).sum(axis=0)
    return total


def _exact_tile(pairs: list[tuple[_Factors, _Factors]], seeds: Doubles) -> Floats:
    """Float64 settles nearly every output: all those that round alike at both ends of its error bound."""
    near, size, length = seeds + 0, np.abs(seeds), 2
    for a, b in pairs:
        of_w, of_x = a.values.reshape(len(a.values), -1), b.values.reshape(len(b.values), -1)
        near += of_x @ of_w.T
        size += np.outer(np.sqrt(np.vecdot(of_x, of_x)), np.sqrt(np.vecdot(of_w, of_w)))  # Cauchy-Schwarz
        length += of_w.shape[1]
    size *= length * np.finfo(np.float64).eps  # Twice the most that so long a sum can lose, in any order.
    y, above = (near - size).astype(np.float32), (near + size).astype(np.float32)
    unsure = np.argwhere((y.view(np.uint32) != above.view(np.uint32)) | ~np.isfinite(near))
    step = max(_TILE_VALUES // length, 1)
    for first in range(0, len(unsure), step):
        rows, columns = unsure[first : first + step].T
        y[rows, columns] = _term_by_term(pairs, rows, columns, seeds[rows, columns])
    return y


def _term_by_term(
    pairs: list[tuple[_Factors, _Factors]], rows: NDArray[np.intp], columns: NDArray[np.intp], seeds: Doubles
) -> Doubles:
    totals, pieces = seeds.copy(), [seeds[:, None]]
    for a, b in pairs:
        scales = a.scales[columns] * b.scales[rows]
        dots = np.vecdot(a.quants[columns], b.quants[rows], dtype=np.float64)
        totals += np.vecdot(scales, dots)  # This stands only where it is Inf or NaN.
        pieces += [scales * (dots % _SPLIT), scales * (dots - dots % _SPLIT)]
    finite = np.isfinite(totals)
    totals[finite] = [_sum_to_odd(row.tolist()) for row in np.hstack(pieces)[finite]]
    return totals


def _sum_to_odd(values: list[float]) -> float:
    """The sum, or else its neighbour with an odd last bit, which rounds to the same float32 as the sum."""
    total = math.fsum(values) + 0
    rest = math.fsum([*values, -total])
    if rest and not np.float64(total).view(np.uint64) & 1:
        return math.nextafter(total, math.copysign(math.inf, rest))
    return total


def _tiles(w: QTensor, xq: QTensor) -> Iterator[tuple[tuple[slice, slice], list[tuple[_Factors, _Factors]]]]:
    """Parts of the output, each with the factors of `w` and of `xq` for each kind of term."""
    if not (k := w.shape[1]):
        return
    side = max(min(_TILE_VALUES // k, _TILE_ROWS), 1)
    for rows in (slice(top, top + side) for top in range(0, len(xq), side)):
        of_x = _factors(xq[rows], w.spec)
        for columns in (slice(left, left + side) for left in range(0, len(w), side)):
            yield (rows, columns), list(zip(_factors(w[columns], w.spec), of_x, strict=True))


def _factors(tensor: QTensor, weights: Format) -> list[_Factors]:
    """Those of either operand of a matmul with such weights."""
    fields = tensor.spec.unpack(tensor.blocks)
    d, lanes = fields["d"].astype(np.float64), weights.partial_sums
    quants = fields["q"].reshape(*d.shape, -1, lanes).swapaxes(2, 3).reshape(len(d), d.shape[1] * lanes, -1)
    factors = [_Factors(d.repeat(lanes, axis=1), quants)]
    if "m" in weights.fields:
        offsets = fields["m" if "m" in fields else "s"].astype(np.float64)
        factors.append(_Factors(offsets, np.ones((*d.shape, 1), np.int8)))
    elif "mins" in fields:
        factors.append(_Factors(-fields["dmin"].astype(np.float64), fields["mins"]))
    elif weights.mins:
        factors.append(_Factors(d, fields["bsums"]))
    return factors
