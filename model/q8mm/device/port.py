"""All that the driver needs of the hardware. The simulator and the cocotb bench are ports; a board can be."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Port(Protocol):
    """One core. Faults raise `q8mm.RtlError`."""

    def read_register(self, offset: int) -> int: ...

    def write_register(self, offset: int, value: int) -> None: ...

    def attach(self, data: NDArray[np.uint8], *, writable: bool, scratch: bool = False) -> int:
        """Put a contiguous array within the core's reach, and return its bus address, a multiple of 4.

        The host neither fills nor reads a `scratch` array, so its bytes need never be copied.
        """

    def detach(self, address: int) -> None:
        """Take it out again. By then a writable array holds what the core wrote."""

    def wait(self, cycles: int) -> bool:
        """Wait for the interrupt, for about this many clock cycles at most, and tell whether it is raised."""

    def reset(self) -> None:
        """Reset the core, and drop its bursts in flight."""
