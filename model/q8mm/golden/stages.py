"""ReLU and quantising, as stages. `Job.apply_stages` has the order of all the stages."""

import numpy as np
from numpy.typing import NDArray

from q8mm.formats import Format, quantize
from q8mm.formats.blocks import Floats


def relu(x: Floats) -> Floats:
    """-Inf gives NaN. It comes of an overflow, which 0 would hide."""
    return np.where(x == -np.inf, np.float32(np.nan), np.where(x <= 0, np.float32(0), x))


def quantized(y: Floats, format: str | Format = "q8_0") -> NDArray[np.uint8]:
    """The rows' bytes. Every NaN in them has the same bits, so that results can be compared as bytes."""
    tensor = quantize(y, format)
    blocks = tensor.blocks.copy()
    for name in tensor.spec.float_fields:
        blocks[name][np.isnan(blocks[name])] = np.nan
    return blocks.view(np.uint8)
