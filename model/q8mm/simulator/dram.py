"""The DRAM channels that `memory=` names. harness/dram.h simulates them."""

import ctypes
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from types import MappingProxyType

_SIZES = ("banks", "row_bytes", "access_bytes")
_TIMES = (
    *("access", "latency", "activate", "precharge", "least_open", "write_recovery", "turnaround"),
    *("bank_switch", "refresh", "refresh_interval"),
)


class DramTiming(ctypes.Structure):
    """With no banks, it stands for the ideal memory."""

    _fields_ = (*((name, ctypes.c_uint64) for name in _SIZES), *((name, ctypes.c_double) for name in _TIMES))


@dataclass(frozen=True)
class Dram:
    """One channel and its controller."""

    gb_s: float
    """The peak, which reads and writes share."""
    banks: int
    row_bytes: int
    access_bytes: int
    """The least that one command moves."""
    latency_ns: float
    """From an access to an open row to its answer on the bus, through the controller and back."""
    activate_ns: float  # tRCD
    precharge_ns: float  # tRP
    least_open_ns: float  # tRAS
    write_recovery_ns: float  # tWR, and the write's own latency
    turnaround_ns: float
    """Between a read and a write, either way."""
    bank_switch_ns: float
    """From one bank's last access to another's first command. Below 0, the controller opens rows ahead."""
    refresh_ns: float  # tRFC
    refresh_interval_ns: float  # tREFI
    pj_per_bit: float

    @property
    def span(self) -> int:
        """Addresses this far apart lie in the same bank and column."""
        return self.banks * self.row_bytes

    def timing(self, clock_mhz: float) -> DramTiming:
        figures = asdict(self) | {"access_ns": self.access_bytes / self.gb_s}
        cycles = (figures[f"{name}_ns"] * clock_mhz / 1e3 for name in _TIMES)
        return DramTiming(*(figures[name] for name in _SIZES), *cycles)


DRAMS: Mapping[str, Dram] = MappingProxyType(
    {
        # 64 bits wide, behind a controller that uses one bank at a time, as LiteDRAM's does.
        "ddr4-2400": Dram(19.2, 16, 8192, 64, 50, 14.2, 14.2, 32.5, 28, 27, 17, 350, 7800, 20),
        # LPDDR4-3200, 32 bits wide, behind the same controller.
        "lpddr4": Dram(12.8, 8, 4096, 64, 60, 18, 21, 42, 28, 30, 17, 180, 3906, 8),
        # One pseudo-channel. Its rows are so short that its controllers open the next one ahead.
        "hbm2": Dram(14.4, 16, 1024, 32, 100, 14, 14, 34, 20, 20, -28, 260, 3900, 3.97),
    }
)
