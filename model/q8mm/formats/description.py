"""What a block format is. Layout, quantiser, dequantiser and dot product all follow from this."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

BLOCK = 32
"""Values in a block, in every format."""


@dataclass(frozen=True)
class Format:
    """A block of 32 quants `q` with an fp16 scale `d`."""

    name: str
    ggml_type: int
    bits: int
    has_min: bool = False
    """Values are `d*q + m` with unsigned quants, where the others are `d*q` with signed ones."""
    has_sum: bool = False
    """The block carries `s`, the sum of its values, for the `m` of the weights to multiply."""
    scales_in_turn: bool = False
    """A dot product rounds as `(sumi*dw) * dx`, where the others round as `sumi * (dw*dx)`."""

    @cached_property
    def halves(self) -> np.dtype[np.void]:
        """The fp16 fields with which a block starts."""
        return np.dtype([(name, "<f2") for name in "d" + "m" * self.has_min + "s" * self.has_sum])

    @cached_property
    def layout(self) -> np.dtype[np.void]:
        """One block as a structured dtype, with ggml's field names."""
        fields: list[tuple[Any, ...]] = list(self.halves.descr)
        if self.bits == 5:
            fields.append(("qh", "u1", BLOCK // 8))
        fields.append(("qs", "i1", BLOCK) if self.bits == 8 else ("qs", "u1", BLOCK // 2))
        return np.dtype(fields)

    @cached_property
    def block_bytes(self) -> int:
        return self.layout.itemsize

    @property
    def zero_point(self) -> int:
        """The stored code of the quant 0."""
        return 0 if self.has_min or self.bits == 8 else 1 << (self.bits - 1)

    @property
    def holds_weights(self) -> bool:
        """Whether ggml multiplies by weights in this format."""
        return not self.has_sum

    @cached_property
    def activation(self) -> "Format":
        """The format of the activations that meet these weights."""
        return FORMATS["q8_1" if self.has_min else "q8_0"]

    def row_bytes(self, k: int) -> int:
        """The size of a row of `k` values."""
        if k % BLOCK:
            raise ValueError(f"{self.name} needs rows that are a multiple of {BLOCK} long, but K = {k}")
        return k // BLOCK * self.block_bytes


FORMATS: Mapping[str, Format] = MappingProxyType(
    {
        spec.name: spec
        for spec in (
            Format("q8_0", ggml_type=8, bits=8),
            Format("q4_0", ggml_type=2, bits=4, scales_in_turn=True),
            Format("q5_0", ggml_type=6, bits=5),
            Format("q4_1", ggml_type=3, bits=4, has_min=True),
            Format("q5_1", ggml_type=7, bits=5, has_min=True),
            Format("q8_1", ggml_type=9, bits=8, has_sum=True),
        )
    }
)


def get_format(format: str | Format) -> Format:
    """Look a format up by its name, in either letter case."""
    if isinstance(format, Format):
        return format
    if not isinstance(format, str):
        raise TypeError(f"a format is a name such as 'q8_0', not {type(format).__name__}")
    try:
        return FORMATS[format.lower()]
    except KeyError:
        raise ValueError(f"unknown format {format!r}: the formats are {', '.join(FORMATS)}") from None
