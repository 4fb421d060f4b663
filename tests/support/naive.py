"""The arithmetic contract, one scalar step at a time. It shares no code with the library."""

import struct

import numpy as np

BLOCK_BYTES = {"q8_0": 34, "q8_1": 36, "q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24}


def read_blocks(row):
    """Each block of a one-row tensor as (d, m or s, quants)."""
    raw, size = row.tobytes(), BLOCK_BYTES[row.format]
    bits, two_halves = int(row.format[1]), row.format.endswith("1")
    for start in range(0, len(raw), size):
        block = raw[start : start + size]
        d, second = np.frombuffer(block[:4], "<f2").astype(np.float32)
        if bits == 8:
            quants = struct.unpack("32b", block[-32:])
        else:
            nibbles = [byte & 15 for byte in block[-16:]] + [byte >> 4 for byte in block[-16:]]
            high = int.from_bytes(block[-20:-16], "little") if bits == 5 else 0
            offset = 0 if two_halves else 1 << (bits - 1)
            quants = [(nibble | (high >> j & 1) << 4) - offset for j, nibble in enumerate(nibbles)]
        yield d, second, quants


@np.errstate(all="ignore")
def running_sums(w_row, x_row, start=0.0):
    total, totals = np.float32(start), []
    for (dw, mw, qw), (dx, sx, qx) in zip(read_blocks(w_row), read_blocks(x_row), strict=True):
        sumi = np.float32(sum(a * b for a, b in zip(qw, qx, strict=True)))
        if w_row.format == "q4_0":
            total += (sumi * dw) * dx
        elif w_row.format in ("q4_1", "q5_1"):
            total += (dw * dx) * sumi + mw * sx
        else:
            total += sumi * (dw * dx)
        totals.append(total)
    return np.array(totals, np.float32)


def matmul(w, xq):
    return np.array([[running_sums(w_row, x_row)[-1] for w_row in w] for x_row in xq], np.float32)
