"""`Format.unpack` as code to compile, written from the same description of the format."""

from collections.abc import Sequence

import numpy as np

from q8mm.cpu.jit import F32, I8, I16, I64, Value
from q8mm.formats import Format
from q8mm.formats.blocks import Floats
from q8mm.formats.description import POWERS
from q8mm.formats.packing import Packed

STEP = 16
"""Integers that are unpacked at once, as int16. Neighbours make a pair, whose products go to the same sum."""
PAIRS = STEP // 2

# Pair j is the elements j and j + 8 where a format has eight partial sums, so that it belongs to sum j.
_APART = np.arange(STEP).reshape(2, PAIRS).T.ravel()

# The value of each fp16, by its bits: not every processor has an instruction for that. Kernels hold its
# address, so there must be only one, even if two threads compile at once.
_HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def steps(spec: Format, weights: Format, block: Value) -> list[Value]:
    """The integers of the block at this address, for a product with these weights.

    If those have minimums, the last step is the `mins` or the `bsums`.
    """
    order = _APART if weights.partial_sums > 1 else np.arange(STEP)
    found = [_read(spec.quants, (first + order).tolist(), block) for first in range(0, spec.block, STEP)]
    if spec.scales:
        scales = _read(spec.scales, range(len(spec.scales)), block)
        found = [step * scales[[at * len(scales) // len(found)] * STEP] for at, step in enumerate(found)]
    if spec.mins:
        found.append(_read(spec.mins, [place // 2 for place in range(STEP)], block))
    elif weights.mins:
        found.append((block + spec.offset("bsums")).load(I16, STEP))
    return found


def floats(spec: Format, block: Value) -> dict[str, Value]:
    """The scalar fields of the block at this address, as float32."""
    found = {}
    for name in spec.float_fields:
        field = block + spec.offset(name)
        found[name] = field.load(F32) if spec.layout[name] == np.float32 else _entry(_HALVES, field.load(I16))
    if "e" in spec.fields:
        found["d"] = _entry(POWERS, (block + spec.offset("e")).load(I8))
    return found


def _read(packed: Packed, places: Sequence[int], block: Value) -> Value:
    parts, low_bits = list[Value](), 0
    for plane in packed.planes:
        byte, shift = plane.byte[places], plane.shift[places]
        first = int(byte.min())
        raw = (block + first).load(I8, int(byte.max()) - first + 1)[(byte - first).tolist()]
        if plane.width == 1:  # Bytes have no shift by a different amount in each lane.
            parts.append((raw & (1 << shift).tolist()).minimum(1) << low_bits)
        else:
            parts.append((raw >> shift.tolist() & plane.mask) << low_bits)
        low_bits += plane.width
    codes = parts[0] if len(parts) == 1 else parts[0] | parts[1]
    return (codes.look_up(packed.table) if packed.table else codes - packed.zero_point).cast("sext", I16)


def _entry(table: Floats, index: Value) -> Value:
    return (index.cast("zext", I64) * table.itemsize + table.ctypes.data).load(F32)
