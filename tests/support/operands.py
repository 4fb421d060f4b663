"""Seeded operands, ggml's recorded answers, and the comparison of results."""

import json
from pathlib import Path

import numpy as np

from q8mm.formats import FORMATS, from_bytes, get_format
from q8mm.golden import mismatches
from q8mm_tb.env.features import pruned

WEIGHT_FORMATS = [name for name, spec in FORMATS.items() if spec.holds_weights]
VECTORS = json.loads((Path(__file__).parents[1] / "data/vectors.json").read_bytes())


def whole_blocks(format, k):
    """The least K from `k` up that the format can have."""
    return k + -k % get_format(format).block


def random_blocks(rng, format, shape, *, any_scale=False):
    """Random bytes as a tensor, -128 included. Scales are finite unless `any_scale` is set."""
    spec = get_format(format)
    raw = rng.integers(0, 256, (*shape[:-1], spec.row_bytes(shape[-1])), np.uint8)
    blocks = raw.view(spec.layout)
    if not any_scale:
        for field in spec.float_fields:
            blocks[field] = rng.standard_normal(blocks.shape) * 2.0 ** rng.integers(-6, 3, blocks.shape)
        if "e" in spec.fields:
            blocks["e"] = rng.integers(120, 130, blocks.shape)
    return from_bytes(raw, spec, shape=shape)


def pruned_weights(rng, shape, zeros, **options):
    """Q8_0 in which each quant is zero with this probability."""
    return pruned(rng, random_blocks(rng, "q8_0", shape, **options), zeros)


def any_floats(rng, *shape):
    """Any float32, with many subnormals, zeros of both signs, huge values, Inf and NaN."""
    bits = rng.integers(0, 1 << 32, shape, np.uint32)
    kinds = [bits, bits & 0x807FFFFF, bits & 0x80000000, bits & 0x81FFFFFF, bits | 0x7F000000]
    kinds += [bits & 0x80000000 | 0x7F800000, rng.standard_normal(shape, np.float32).view(np.uint32)]
    return np.choose(rng.integers(len(kinds), size=shape), kinds).view(np.float32)


def random_operands(rng, format, m, n, k, **options):
    """`w` and `xq` of an M×N×K matmul."""
    w = random_blocks(rng, format, (n, k), **options)
    return w, random_blocks(rng, w.spec.activation, (m, k), **options)


def vector_operands(vector):
    """`w`, `xq` and the expected (1, 1) result of one of `VECTORS["dot"]`."""
    spec = get_format(vector["format"])
    w, x = bytes.fromhex(vector["w"]), bytes.fromhex(vector["x"])
    shape = (1, len(w) // spec.block_bytes * spec.block)
    bits = 0x7FC00000 if vector["y"] == "nan" else int(vector["y"], 16)
    expected = np.array([[bits]], np.uint32).view(np.float32)
    return from_bytes(w, spec, shape=shape), from_bytes(x, spec.activation, shape=shape), expected


def assert_same_bits(actual, expected):
    wrong = mismatches(actual, expected)
    assert len(wrong) == 0, (
        f"{len(wrong)} of {actual.size} differ; at {wrong[0]}, "
        f"{actual[tuple(wrong[0])]!r} should be {expected[tuple(wrong[0])]!r}"
    )
