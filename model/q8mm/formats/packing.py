"""Where in a block the bits of its small integers lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Plane:
    """Some neighbouring bits of each integer."""

    width: int
    byte: NDArray[np.intp]
    """For each integer, the byte of the block that holds them."""
    shift: NDArray[np.uint8]
    """And the place of the lowest of them in that byte."""

    @classmethod
    def runs(cls, start: int, size: int, width: int, run: int) -> "Plane":
        """ggml's usual packing of `size` bytes from `start`.

        Each `run` of bytes holds that many integers in its lowest bits, the next ones above, and so on.
        """
        group, part, place = np.indices((size // run, 8 // width, run)).reshape(3, -1)
        return cls(width, start + group * run + place, (part * width).astype(np.uint8))

    @classmethod
    def fours(cls, width: int, *groups: tuple[int, int]) -> "Plane":
        """Four integers in four bytes, for each pair of a first byte and a shift."""
        firsts, shifts = zip(*groups, strict=True)
        return cls(width, np.add.outer(firsts, range(4)).ravel(), np.repeat(shifts, 4).astype(np.uint8))

    @property
    def mask(self) -> int:
        return (1 << self.width) - 1

    def read(self, raw: NDArray[np.uint8]) -> NDArray[np.uint8]:
        # NumPy is slow over short rows. So each step runs over the whole array, or moves a run as one item.
        first, end, run = int(self.byte[0]), int(self.byte.max()) + 1, self._run
        packed = raw[..., first:end].view(f"V{end - first}").copy().view(np.uint8)
        if run == self.width == 1:
            return np.unpackbits(packed, bitorder="little").reshape(*raw.shape[:-1], len(self.byte))
        runs = np.empty((*raw.shape[:-1], len(self.byte) // run), f"V{run}")
        shifts = self.shift[::run].tolist()
        shifted = {shift: (packed >> shift & self.mask).view(runs.dtype) for shift in set(shifts)}
        for index, byte in enumerate(self.byte[::run].tolist()):
            runs[..., index] = shifted[shifts[index]][..., (byte - first) // run]
        return runs.view(np.uint8)

    @cached_property
    def _run(self) -> int:
        """The integers come in runs of this many, which lie at one place of consecutive bytes."""
        breaks = (np.diff(self.byte) != 1) | (np.diff(self.shift) != 0)
        return int(np.gcd.reduce([len(self.byte), *np.flatnonzero(breaks) + 1]))


@dataclass(frozen=True, eq=False)
class Packed:
    """A run of int8. The planes, lowest first, make a code, which stands for the integer."""

    planes: tuple[Plane, ...]
    zero_point: int = 0
    """The code of 0. Codes of eight bits are two's complement."""
    table: tuple[int, ...] = ()
    """The integer of each code, where they are not evenly spaced."""

    def __len__(self) -> int:
        return len(self.planes[0].byte)

    @cached_property
    def bits(self) -> int:
        return sum(plane.width for plane in self.planes)

    def read(self, raw: NDArray[np.uint8]) -> NDArray[np.int8]:
        """The integers of blocks whose bytes are the last axis."""
        if self.bits == 8:
            first = self.planes[0].byte[0]
            return raw[..., first : first + len(self)].view(np.int8)
        codes, place = self.planes[0].read(raw), self.planes[0].width
        for plane in self.planes[1:]:
            codes |= plane.read(raw) * np.uint8(1 << place)
            place += plane.width
        if self.table:
            return np.array(self.table, np.int8).take(codes)
        codes -= self.zero_point
        return codes.view(np.int8)
