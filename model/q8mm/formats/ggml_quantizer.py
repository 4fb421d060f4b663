"""ggml's own quantiser, for the formats whose scales it finds by a search."""

import ctypes
from ctypes import c_int64
from functools import cache

import numpy as np

from q8mm.errors import ToolError
from q8mm.formats.blocks import Blocks, Floats
from q8mm.formats.description import Format
from q8mm.tools import conda

# No fp16 scale reaches this. ggml's search would overflow on far larger values, and then ignore them.
_TOO_LARGE = 2.0**32


@cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(conda.environment("llama") / "lib" / "libggml-base.so"))
    except OSError as error:
        raise ToolError(f"cannot load ggml: {error}") from error


def quantize_blocks(spec: Format, x: Floats, blocks: Blocks) -> None:
    """Fill contiguous blocks with the bytes that `llama-quantize` writes without an importance matrix."""
    x = x.reshape(-1, spec.block)
    has_nan = "d" in spec.fields
    limit, spoilt = _TOO_LARGE if has_nan else np.inf, None
    if not -limit < x.min() <= x.max() < limit:  # This is far quicker than a look at each block.
        if not has_nan:
            raise ValueError(f"{spec.name} cannot hold NaN or Inf, and the array has such a value as float32")
        spoilt = ~(np.abs(x).max(axis=1) < limit)
        x = np.where(spoilt[:, None], np.float32(0), x)
    blocks.view(np.uint8)[...] = 0  # ggml skips some fields of a block of zeros.
    first, rows, length = c_int64(0), c_int64(len(x)), c_int64(spec.block)
    _library().ggml_quantize_chunk(spec.ggml_type, x.ctypes, blocks.ctypes, first, rows, length, None)
    if spoilt is not None:
        blocks["d"][spoilt] = np.nan
