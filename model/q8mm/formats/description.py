"""The block formats. Each entry of `FORMATS` holds a format's layout, its unpacking and its term."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.formats.blocks import Blocks, Floats
from q8mm.formats.packing import Packed, Plane

Fields = Mapping[str, Any]
"""The parts of blocks, by ggml's names."""

Term = Callable[[Any, Fields, Fields], Any]
"""What a block adds to a sum, from an integer dot product as float32 and the fields of `w` and of `x`.

Each operation rounds to float32. The golden model passes arrays, and the CPU path vectors to compile.
"""


def _scaled(dot: Any, w: Fields, x: Fields) -> Any:
    return dot * (w["d"] * x["d"])


def _scaled_in_turn(dot: Any, w: Fields, x: Fields) -> Any:
    return (dot * w["d"]) * x["d"]


def _scaled_with_minimum(dot: Any, w: Fields, x: Fields) -> Any:
    return dot * (w["d"] * x["d"]) + w["m"] * x["s"]


def minimums_term(dot: Any, w: Fields, x: Fields) -> Any:
    """The further term of a format with `mins`. Its dot product is of those and the `bsums` of `x`."""
    return -(dot * (w["dmin"] * x["d"]))


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """A block of integer quants with a scale `d`."""

    name: str
    ggml_type: int
    layout: np.dtype[np.void]
    """One block as a structured dtype, with ggml's field names."""
    quants: Packed
    activation_name: str = ""
    """Empty for a format of activations only."""
    term: Term = _scaled
    scales: Packed | None = None
    """An integer factor for each sub-block of quants."""
    mins: Packed | None = None
    """For each sub-block, how many `dmin` are taken off its values."""
    partial_sums: int = 1
    """A dot product keeps this many float sums, and element j goes to the sum j mod this."""

    @cached_property
    def block(self) -> int:
        """Values in a block."""
        return len(self.quants)

    @cached_property
    def block_bytes(self) -> int:
        return self.layout.itemsize

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return self.layout.names or ()

    @cached_property
    def float_fields(self) -> tuple[str, ...]:
        """Those of fp16 or float32. MXFP4 has none: its scale is the exponent `e`."""
        return tuple(name for name in self.fields if self.layout[name].kind == "f")

    @property
    def holds_weights(self) -> bool:
        """Whether ggml multiplies by weights in this format."""
        return bool(self.activation_name)

    @cached_property
    def activation(self) -> "Format":
        """The format of the activations that meet these weights."""
        if not self.holds_weights:
            raise ValueError(f"{self.name} is a format for activations only")
        return FORMATS[self.activation_name]

    def offset(self, field: str) -> int:
        """Of a field in the block, in bytes."""
        return sum(self.layout[name].itemsize for name in self.fields[: self.fields.index(field)])

    def row_bytes(self, k: int) -> int:
        """The size of a row of `k` values."""
        if k % self.block:
            raise ValueError(f"{self.name} needs rows that are a multiple of {self.block} long, but K = {k}")
        return k // self.block * self.block_bytes

    def unpack(self, blocks: Blocks) -> dict[str, NDArray[Any]]:
        """`d` and any `m`, `s` or `dmin` as float32 of the blocks' shape, and integers on a further axis.

        `q` are the quants, times their sub-block's factor if there is one. Any `mins` and `bsums`
        are one for every 16 quants.
        """
        fields = self._stored(blocks)
        fields["q"] = fields["q"].astype(np.int16)
        if self.scales:
            fields["q"] *= fields.pop("scales").repeat(self.block // len(self.scales), axis=-1)
        if self.mins:
            fields["mins"] = fields["mins"].repeat(2, axis=-1)
        return fields

    def dequantize(self, blocks: Blocks) -> Floats:
        """The values on a further axis, rounded as ggml rounds them."""
        fields = self._stored(blocks)
        steps = fields["d"][..., None] * fields["scales"] if self.scales else fields["d"][..., None]
        values: Floats = fields["q"].reshape(*steps.shape, -1) * steps[..., None]
        if "m" in fields:
            values += fields["m"][..., None, None]
        if self.mins:
            values -= (fields["dmin"][..., None] * fields["mins"])[..., None]
        return values.reshape(*blocks.shape, self.block)

    def _stored(self, blocks: Blocks) -> dict[str, NDArray[Any]]:
        raw = blocks[..., None].view(np.uint8)
        fields: dict[str, NDArray[Any]] = {
            name: blocks[name].astype(np.float32) for name in self.float_fields
        }
        if "e" in self.fields:
            fields["d"] = POWERS[blocks["e"]]
        if "bsums" in self.fields:
            fields["bsums"] = blocks["bsums"]
        for name, packed in (("q", self.quants), ("scales", self.scales), ("mins", self.mins)):
            if packed:
                fields[name] = packed.read(raw)
        return fields

    def __reduce__(self) -> tuple[Any, ...]:
        return get_format, (self.name,)

    def __repr__(self) -> str:
        return f"Format({self.name})"


POWERS = np.ldexp(1.0, np.arange(256) - 128).astype(np.float32)
"""MXFP4's scale for each `e`. It is half of the standard's, as ggml doubles the quants to make them whole."""

_IQ4_NL = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_MXFP4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


def _layout(**fields: str) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()))


def _bytes(start: int, size: int) -> Packed:
    return Packed((Plane.runs(start, size, width=8, run=size),))


def _nibbles(start: int) -> Plane:
    return Plane.runs(start, 16, width=4, run=16)


def _fifth_bits(start: int) -> Plane:
    return Plane.runs(start, 4, width=1, run=1)


# Q4_K and Q5_K pack eight scales and eight minimums, of six bits each, into bytes 4 to 15.
_K_SCALES = Packed((Plane.fours(4, (4, 0), (12, 0)), Plane.fours(2, (4, 4), (4, 6))))
_K_MINS = Packed((Plane.fours(4, (8, 0), (12, 4)), Plane.fours(2, (8, 4), (8, 6))))

_ALL = (
    Format("q8_0", 8, _layout(d="<f2", qs="32i1"), _bytes(2, 32), "q8_0"),
    Format(
        "q4_0", 2, _layout(d="<f2", qs="16u1"), Packed((_nibbles(2),), zero_point=8), "q8_0", _scaled_in_turn
    ),
    Format(
        "q5_0",
        6,
        _layout(d="<f2", qh="4u1", qs="16u1"),
        Packed((_nibbles(6), _fifth_bits(2)), zero_point=16),
        "q8_0",
    ),
    Format(
        "q4_1", 3, _layout(d="<f2", m="<f2", qs="16u1"), Packed((_nibbles(4),)), "q8_1", _scaled_with_minimum
    ),
    Format(
        "q5_1",
        7,
        _layout(d="<f2", m="<f2", qh="4u1", qs="16u1"),
        Packed((_nibbles(8), _fifth_bits(4))),
        "q8_1",
        _scaled_with_minimum,
    ),
    Format(
        "q3_K",
        11,
        _layout(hmask="32u1", qs="64u1", scales="12u1", d="<f2"),
        Packed((Plane.runs(32, 64, width=2, run=32), Plane.runs(0, 32, width=1, run=32)), zero_point=4),
        "q8_K",
        scales=Packed((Plane.runs(96, 8, width=4, run=8), Plane.runs(104, 4, width=2, run=4)), zero_point=32),
        partial_sums=8,
    ),
    Format(
        "q4_K",
        12,
        _layout(d="<f2", dmin="<f2", scales="12u1", qs="128u1"),
        Packed((Plane.runs(16, 128, width=4, run=32),)),
        "q8_K",
        scales=_K_SCALES,
        mins=_K_MINS,
        partial_sums=8,
    ),
    Format(
        "q5_K",
        13,
        _layout(d="<f2", dmin="<f2", scales="12u1", qh="32u1", qs="128u1"),
        Packed((Plane.runs(48, 128, width=4, run=32), Plane.runs(16, 32, width=1, run=32))),
        "q8_K",
        scales=_K_SCALES,
        mins=_K_MINS,
        partial_sums=8,
    ),
    Format(
        "q6_K",
        14,
        _layout(ql="128u1", qh="64u1", scales="16i1", d="<f2"),
        Packed((Plane.runs(0, 128, width=4, run=64), Plane.runs(128, 64, width=2, run=32)), zero_point=32),
        "q8_K",
        scales=_bytes(192, 16),
        partial_sums=8,
    ),
    Format("iq4_nl", 20, _layout(d="<f2", qs="16u1"), Packed((_nibbles(2),), table=_IQ4_NL), "q8_0"),
    Format("mxfp4", 39, _layout(e="u1", qs="16u1"), Packed((_nibbles(1),), table=_MXFP4), "q8_0"),
    Format("q8_1", 9, _layout(d="<f2", s="<f2", qs="32i1"), _bytes(4, 32)),
    Format("q8_K", 15, _layout(d="<f4", qs="256i1", bsums="(16,)<i2"), _bytes(4, 256)),
)

FORMATS: Mapping[str, Format] = MappingProxyType({spec.name: spec for spec in _ALL})
"""By name, as ggml spells it."""

_BY_LOWER_CASE = {spec.name.lower(): spec for spec in _ALL}


def get_format(format: str | Format) -> Format:
    """Look a format up by its name, in any letter case."""
    if isinstance(format, Format):
        return format
    if not isinstance(format, str):
        raise TypeError(f"a format is a name such as 'q8_0', not {type(format).__name__}")
    try:
        return _BY_LOWER_CASE[format.lower()]
    except KeyError:
        raise ValueError(f"unknown format {format!r}: the formats are {', '.join(FORMATS)}") from None
