"""Functions such as a user gives to --backend."""

import numpy as np

import q8mm


def golden(w, x):
    return q8mm.matmul(w, x, backend="cpu")


def truncating(w, x):
    """A float32 adder that rounds toward zero."""
    return _accumulate(w, x, 23)


def narrow(w, x):
    """The same with the 7 fraction bits of bfloat16."""
    return _accumulate(w, x, 7)


def not_a_number(w, x):
    return np.full((len(x), len(w)), np.nan)


def broken(w, x):
    return 1 // 0


def _accumulate(w, x, fraction_bits):
    """Of Q8_0's terms. Other formats keep ggml's arithmetic."""
    if w.format != "q8_0":
        return golden(w, x)
    mask = np.int64(-1 << (52 - fraction_bits))
    total = np.zeros((len(x), len(w)))
    for of_w, of_x in zip(w.blocks.T, x.blocks.T, strict=True):
        terms = of_x["qs"].astype(np.float32) @ of_w["qs"].T.astype(np.float32)
        terms *= np.outer(of_x["d"].astype(np.float32), of_w["d"].astype(np.float32))
        total += terms
        total.view(np.int64)[...] &= mask
    return total.astype(np.float32)
