"""The bytes of device memory, and which of them the core may touch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from q8mm.errors import RtlError

PAGE = 4096
_POISON = b"\xff"  # NaN as a scale and as a float: a result that used it shows.
# What each byte is for.
_GUARD, _INPUT, _UNWRITTEN, _WRITTEN = range(4)


@dataclass(frozen=True)
class Region:
    """Rows of the host's array, laid out at a stride."""

    rows: NDArray[np.uint8]
    address: int
    stride: int
    writable: bool

    def pieces(self) -> Iterator[tuple[int, slice, NDArray[np.uint8]]]:
        """A page, a span of it, and the host's bytes that belong there."""
        dense = self.stride == self.rows.shape[1]
        for index, row in enumerate(self.rows.reshape(1, -1) if dense else self.rows):
            address = self.address + index * self.stride
            while row.size:
                page, start = divmod(address, PAGE)
                size = min(PAGE - start, row.size)
                yield page, slice(start, start + size), row[:size]
                address, row = address + size, row[size:]


class Store:
    """Sparse memory. Every byte outside a region, also between its rows, is a poisoned guard byte."""

    def __init__(self, bus_bytes: int) -> None:
        self._bus_bytes = bus_bytes
        self._pages: dict[int, tuple[bytearray, bytearray]] = {}

    def map(self, region: Region) -> None:
        for page, span, part in region.pieces():
            if page not in self._pages:
                self._pages[page] = bytearray(_POISON * PAGE), bytearray(PAGE)
            data, roles = self._pages[page]
            data[span] = part.tobytes()
            roles[span] = bytes([_UNWRITTEN if region.writable else _INPUT]) * part.size

    def unmap(self, region: Region) -> None:
        """Read the region back: an output into the host's array, and an input to see that it is unchanged."""
        pieces = list(region.pieces())
        for page, span, part in pieces:
            found = self._pages[page][0][span]
            if region.writable:
                part[:] = np.frombuffer(found, np.uint8)
            elif found != part.tobytes():
                raise RtlError(f"the input at {region.address:#x} changed during the job")
        for page, span, part in pieces:
            data, roles = self._pages[page]
            data[span], roles[span] = _POISON * part.size, bytes(part.size)
        for page in {page for page, _, _ in pieces}:
            if self._pages[page][1].count(_GUARD) == PAGE:
                del self._pages[page]

    def first_unwritten(self) -> int | None:
        """The address of an output byte that the core has not written."""
        found = ((page, roles.find(_UNWRITTEN)) for page, (_, roles) in self._pages.items())
        return min((page * PAGE + offset for page, offset in found if offset >= 0), default=None)

    def read(self, address: int) -> int:
        """A whole aligned beat, of which at least one byte must be in a region."""
        page, start = divmod(address, PAGE)
        end = start + self._bus_bytes
        data, roles = self._pages.get(page, (b"", b""))
        if not any(roles[start:end]):
            raise RtlError(f"the core read the beat at {address:#x}, which is outside the job's matrices")
        return int.from_bytes(data[start:end], "little")

    def write(self, address: int, beat: int, strobe: int) -> None:
        page, start = divmod(address, PAGE)
        data, roles = self._pages.get(page) or (bytearray(PAGE), bytearray(PAGE))
        values, count = beat.to_bytes(self._bus_bytes, "little"), strobe.bit_count()
        first = strobe.bit_length() - count
        run = slice(start + first, start + first + count)
        if count and strobe >> first == (1 << count) - 1 and min(roles[run]) >= _UNWRITTEN:
            data[run], roles[run] = values[first : first + count], bytes([_WRITTEN]) * count
            return
        for lane, value in enumerate(values):
            if strobe >> lane & 1:
                if roles[start + lane] < _UNWRITTEN:
                    victim = "an input" if roles[start + lane] == _INPUT else "a guard byte"
                    raise RtlError(f"the core wrote to {address + lane:#x}, which is {victim}")
                data[start + lane], roles[start + lane] = value, _WRITTEN
