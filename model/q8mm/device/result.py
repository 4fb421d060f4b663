"""What a matmul on the RTL gives back."""

from dataclasses import dataclass, field
from typing import Any

from q8mm.device.driver import Counters
from q8mm.device.opaque import Opaque
from q8mm.simulator.config import Config


@dataclass(frozen=True, eq=False)
class Result(Opaque):
    _values = ".output"

    output: Any = field(repr=False)
    """An array of float32, or a `QTensor` if the last stage quantises. From `run_many`, a list of them."""
    macs: int
    counters: Counters
    """Simulated, and summed over the jobs. Several cores have the slowest one's cycles."""
    jobs: int
    config: Config
    rtl_hash: str
    wall_seconds: float
    """What the simulation took. It says nothing of the hardware's speed."""

    @property
    def cycles(self) -> int:
        return self.counters.cycles

    @property
    def utilization(self) -> float:
        return self.macs / (self.cycles * self.config.peak_macs) if self.macs else 0.0

    @property
    def bytes_read(self) -> int:
        """In whole beats."""
        return self.counters.read_beats * self.config.bus_bytes

    @property
    def bytes_written(self) -> int:
        """In whole beats."""
        return self.counters.write_beats * self.config.bus_bytes

    def projected_seconds(self, clock_mhz: float | None = None) -> float:
        """What the hardware would take at the configuration's clock, or at this one."""
        clock_mhz = self.config.clock_mhz if clock_mhz is None else clock_mhz
        if self.config.dram and clock_mhz != self.config.clock_mhz:
            raise ValueError(f"a DRAM's cycles depend on the clock: run with clock_mhz={clock_mhz:g} instead")
        if not clock_mhz > 0:
            raise ValueError(f"clock_mhz must be above 0, not {clock_mhz}")
        return self.cycles / (clock_mhz * 1e6)
