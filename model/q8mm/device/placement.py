"""Where a job's arrays lie in device memory."""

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


class Memory:
    """One core's memory. An array is attached for one job, unless it is part of one that is kept."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._kept: dict[tuple[int, int], int] = {}  # From an array's bounds on the host to its bus address.

    def keep(self, array: NDArray[Any], *, scratch: bool = False) -> None:
        """Leave a contiguous array on the device. Scratch is for results that only other jobs read."""
        bounds = byte_bounds(array)
        if array.size and bounds not in self._kept:
            data = array.reshape(-1).view(np.uint8)
            self._kept[bounds] = self._port.attach(data, writable=scratch, scratch=scratch)

    def release(self, array: NDArray[Any]) -> None:
        if array.size and (address := self._kept.pop(byte_bounds(array), None)) is not None:
            self._port.detach(address)

    @contextmanager
    def placed(self, rows: NDArray[Any], *, writable: bool = False) -> Iterator[Matrix]:
        """The place of a 2-D array. If it is writable, it holds the core's writes once the block is left."""
        if self._kept and rows.size and rows.strides[0] >= 0 and rows.strides[1] == rows.itemsize:
            first, end = byte_bounds(rows)
            for (low, high), address in self._kept.items():
                if low <= first and end <= high:
                    yield Matrix(address + first - low, rows.strides[0])
                    return
        packed = np.ascontiguousarray(rows)
        address = self._port.attach(packed.reshape(-1).view(np.uint8), writable=writable)
        try:
            yield Matrix(address, rows.shape[1] * rows.itemsize)
        finally:
            self._port.detach(address)
        if writable and packed is not rows:
            rows[...] = packed
