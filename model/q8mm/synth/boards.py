"""FPGA boards, and whether a core fits one. docs/synthesis.md gives the source of each figure."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from types import MappingProxyType

MOST_SHARE = 0.85
"""A core fits a board if it takes no more than this share of each resource."""


@dataclass(frozen=True)
class Resources:
    luts: int
    flip_flops: int
    dsps: int
    block_rams: int  # Of 18 Kibit.


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    target: str  # The one of `TARGETS` whose cells `resources` counts.
    resources: Resources
    memory_bytes: int
    settings: str  # Its memory and the clock to assume, as in a configuration.
    channels: int = 1  # Of that memory.

    def shares(self, needed: Resources) -> dict[str, float]:
        names = (field.name for field in fields(Resources))
        return {name: getattr(needed, name) / getattr(self.resources, name) for name in names}

    def fits(self, needed: Resources) -> bool:
        return max(self.shares(needed).values()) <= MOST_SHARE


_SDRAM = "bus_bytes=4,bandwidth=0.5,clock_mhz=90"  # 16 bits a cycle.

BOARDS: Mapping[str, Board] = MappingProxyType(
    {
        board.name: board
        for board in (
            Board(
                "ulx3s",
                "ULX3S, with an ECP5-85k",
                "ecp5",
                Resources(83_640, 83_640, 156, 208),
                32 << 20,
                _SDRAM,
            ),
            Board(
                "kv260",
                "Kria KV260",
                "xcup",
                Resources(117_120, 234_240, 1_248, 288),
                4 << 30,
                "memory=ddr4-2400",
            ),
            Board(
                "zcu104",
                "ZCU104",
                "xcup",
                Resources(230_000, 460_000, 1_728, 610),
                2 << 30,
                "memory=ddr4-2400",
            ),
            Board(
                "u50",
                "Alveo U50",
                "xcup",
                Resources(742_560, 1_485_120, 5_352, 2_256),
                8 << 30,
                "memory=hbm2",
                32,
            ),
        )
    }
)
