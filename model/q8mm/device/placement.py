"""Where a job's arrays lie in device memory."""

from bisect import bisect_right, insort
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from q8mm.device.port import Port


@dataclass(frozen=True)
class Matrix:
    address: int
    stride: int  # Bytes from row to row.


class AddressMap:
    """One core's memory. An array is attached for one job, unless it is part of one that is kept."""

    def __init__(self, port: Port) -> None:
        self._port = port
        # From where a kept array starts on the host, to where it ends there and to its bus address.
        self._kept: dict[int, tuple[int, int]] = {}
        self._starts: list[int] = []  # The same keys, sorted.

    def keep(self, array: NDArray[Any], *, writable: bool = False, scratch: bool = False) -> None:
        """Leave a contiguous array on the device. Scratch is for results that only other jobs read."""
        start, end = byte_bounds(array)
        if array.size and start not in self._kept:
            data = array.reshape(-1).view(np.uint8)
            self._kept[start] = end, self._port.attach(data, writable=writable, scratch=scratch)
            insort(self._starts, start)

    def release(self, array: NDArray[Any]) -> None:
        start, _ = byte_bounds(array)
        if array.size and start in self._kept:
            del self._starts[bisect_right(self._starts, start) - 1]
            self._port.detach(self._kept.pop(start)[1])

    @contextmanager
    def placed(self, rows: NDArray[Any], *, writable: bool = False) -> Iterator[Matrix]:
        """The place of a 2-D array. If it is writable, it holds the core's writes once the block is left."""
        if kept := self._within_kept(rows):
            yield kept
            return
        packed = np.ascontiguousarray(rows)
        address = self._port.attach(packed.reshape(-1).view(np.uint8), writable=writable)
        try:
            yield Matrix(address, rows.shape[1] * rows.itemsize)
        finally:
            self._port.detach(address)
        if writable and packed is not rows:
            rows[...] = packed

    def _within_kept(self, rows: NDArray[Any]) -> Matrix | None:
        if not (self._kept and rows.size and rows.strides[0] >= 0 and rows.strides[1] == rows.itemsize):
            return None
        first, last = byte_bounds(rows)
        start = self._starts[bisect_right(self._starts, first) - 1]
        end, address = self._kept[start]
        return Matrix(address + first - start, rows.strides[0]) if start <= first and last <= end else None
