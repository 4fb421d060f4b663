"""Random tensors for tests. No quantiser would make their bytes, but ggml takes them."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from q8mm.formats.description import Format, get_format
from q8mm.formats.tensor import QTensor

SCALES = ("ordinary", "finite", "corners", "special")
"""Kinds of scale: of like size, of any finite size, at the ends of the range, and with Inf and NaN."""

_UNIFORM_BYTES = np.array([0x80, 0x80, 0x7F, 0x00, 0xFF, 0x88], np.uint8)
_EXPONENTS = {"ordinary": range(118, 126), "finite": range(256), "corners": (0, 1, 2, 127, 128, 254, 255)}


def random_tensor(
    rng: Generator, format: str | Format, shape: tuple[int, ...], scales: str = "ordinary"
) -> QTensor:
    """Random bytes, with a new scale of one of the `SCALES` on every block.

    Unless those are ordinary, some blocks are all one byte, which makes the largest dot products and zeros,
    and Q8_K's `bsums` are any bytes too.
    """
    if scales not in SCALES:
        raise ValueError(f"scales are one of {', '.join(SCALES)}, not {scales!r}")
    spec = get_format(format)
    data = rng.integers(0, 256, (*shape[:-1], spec.row_bytes(shape[-1])), np.uint8)
    blocks = data.view(spec.layout)
    if scales != "ordinary":
        uniform = rng.random(blocks.shape) < 0.3
        blocks[..., None].view(np.uint8)[uniform] = rng.choice(_UNIFORM_BYTES, (uniform.sum(), 1))
    elif "bsums" in spec.fields:
        blocks["bsums"] = blocks["qs"].reshape(*blocks["bsums"].shape, 16).sum(axis=-1)
    for name in spec.float_fields:
        blocks[name] = _floats(rng, spec.layout[name], blocks.shape, scales)
    if "e" in spec.fields:
        blocks["e"] = rng.choice(_EXPONENTS.get(scales, _EXPONENTS["ordinary"]), blocks.shape)
    return QTensor(spec, data)


def _floats(rng: Generator, dtype: np.dtype[Any], shape: tuple[int, ...], scales: str) -> NDArray[Any]:
    unsigned = np.dtype(f"u{dtype.itemsize}")
    named = np.array([2**-7, 2**-2, np.finfo(dtype).smallest_normal, 1, np.inf, np.nan], dtype)
    low, high, normal, one, infinity, nan = named.view(unsigned).tolist()
    if scales == "finite":
        low, high = 0, infinity
    bits: NDArray[Any] = rng.integers(low, high, shape, unsigned)
    if scales == "corners":
        bits[...] = rng.choice((0, 1, 2, normal - 1, normal, one, one + 1, infinity - 1), shape)
    elif scales == "special":  # So few that most outputs stay finite.
        chosen = rng.random(shape) < 0.15 / max(shape[-1], 1)
        bits[chosen] = rng.choice((infinity, infinity, infinity + 1, nan, 0), chosen.sum())
    bits |= rng.integers(0, 2, shape, unsigned) << (8 * dtype.itemsize - 1)
    return bits.view(dtype)
