"""One simulated core with its memory, which is a `Port`, or one bare unit, whose `Feeder` it is."""

import ctypes
import functools
import os
import weakref
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.errors import Error, RtlError, ToolError
from q8mm.formats import FORMATS
from q8mm.simulator.config import Config
from q8mm.simulator.dram import DramTiming
from q8mm.simulator.unit import Unit

UNIT_PATIENCE = 10_000
"""The most cycles for which a bare unit may neither take a block nor give a result."""

_PAGE = 4096
# Above 4 GiB, so that every job needs the high half of its addresses.
_FIRST_ADDRESS = 1 << 32


class _Timing(ctypes.Structure):
    _fields_ = (
        ("read_latency", c_uint64),
        ("write_latency", c_uint64),
        ("outstanding", c_uint64),
        ("bandwidth", c_double),
        ("stall", c_double),
        ("seed", c_uint64),
        ("dram", DramTiming),
    )


class _Matrix(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("rows", c_int64), ("stride", c_int64))


@functools.cache
def _load(path: Path) -> tuple[ctypes.CDLL, Unit | None]:
    try:
        # Only the cycle loop gives up the GIL. Taking it back costs more than any other call lasts.
        library = ctypes.PyDLL(str(path))
        library.q8mm_run = ctypes.CDLL(str(path)).q8mm_run  # type: ignore[attr-defined]
    except OSError as error:
        raise ToolError(f"cannot load the simulator: {error}. Remove {path.parent} to rebuild it.") from error
    library.q8mm_message.restype = c_char_p
    library.q8mm_now.restype = c_uint64
    library.q8mm_run.argtypes = (c_void_p, c_uint64, c_uint64, c_uint64)
    if hasattr(library, "q8mm_unit"):
        library.q8mm_feed.argtypes = (c_void_p, *[POINTER(_Matrix)] * 3, c_int64)
        rows, cols, turns, ggml_type = (c_int64 * 4).in_dll(library, "q8mm_unit")
        format = next(spec for spec in FORMATS.values() if spec.ggml_type == ggml_type)
        return library, Unit(rows, cols, format, turns)
    library.q8mm_attach.argtypes = (c_void_p, c_uint64, c_void_p, c_uint64, c_int)
    library.q8mm_detach.argtypes = (c_void_p, c_uint64)
    library.q8mm_inject_error.argtypes = (c_void_p, c_int, c_uint64)
    library.q8mm_access.argtypes = (c_void_p, c_uint32, c_int, POINTER(c_uint32))
    return library, None


def longest_silence(config: Config) -> int:
    """The most cycles for which a working core leaves the bus idle, with room to spare."""
    if config.is_unit:
        return UNIT_PATIENCE
    scan = 20_000 if "rows" in config.features else 0  # A sum works through its buffered floats one by one.
    return 4 * (config.chunk_steps + config.read_latency + config.write_latency) + scan + 10_000


class Simulator:
    """One thread at a time may use it; `wait` releases the GIL.

    With `stall`, each channel pauses in each cycle with that probability, drawn from `seed`.
    """

    def __init__(self, library: Path, config: Config, *, stall: float = 0.0, seed: int = 1) -> None:
        if not 0 <= stall <= 1:
            raise ValueError(f"stall is a probability, not {stall}")
        self._library, self.unit = _load(library)
        self._patience = longest_silence(self.unit.config() if self.unit else config)
        self._attached: dict[int, NDArray[np.uint8]] = {}
        self._silent_from: int | None = None  # The first wait after a write sets it.
        self._word = c_uint32()
        self._handle = c_void_p()
        timing = _Timing(
            config.read_latency, config.write_latency, config.outstanding, config.bandwidth, stall, seed
        )
        self._alignment = _PAGE
        if config.dram:
            timing.read_latency = timing.write_latency = 1
            timing.dram = config.dram.timing(config.clock_mhz)
            self._alignment = config.dram.span  # An array's banks must not depend on what else is attached.
        self._checked(self._library.q8mm_open(byref(timing), byref(self._handle)))
        self._finalizer = weakref.finalize(self, self._library.q8mm_close, self._handle)
        self._finalizer.atexit = False  # Another thread may still be running it.
        self.reset()

    @property
    def cycle(self) -> int:
        """Clock cycles since it was opened."""
        return int(self._library.q8mm_now(self._open_handle()))

    def read_register(self, offset: int) -> int:
        self._access(offset, write=False)
        return self._word.value

    def write_register(self, offset: int, value: int) -> None:
        self._word.value, self._silent_from = value, None
        self._access(offset, write=True)

    def attach(
        self, data: NDArray[np.uint8], *, writable: bool, scratch: bool = False, offset: int = 0
    ) -> int:
        """The array itself becomes memory, `offset` bytes into a page, with unmapped pages around it."""
        if not data.flags.c_contiguous or (writable and not data.flags.writeable):
            raise ValueError("device memory must be a contiguous array, and writable if the core writes it")
        last = next(reversed(self._attached), None)  # Addresses rise in the order of attaching.
        end = _FIRST_ADDRESS if last is None else last + self._attached[last].nbytes
        address = (end // self._alignment + 2) * self._alignment + offset
        self._call("attach", address, data.ctypes.data, data.nbytes, writable)
        self._attached[address] = data
        return address

    def detach(self, address: int) -> None:
        self._call("detach", address)
        del self._attached[address]

    def feed(self, w: NDArray[np.uint8], x: NDArray[np.uint8], y: NDArray[Any], blocks: int) -> None:
        self._call(
            "feed", *(_Matrix(rows.ctypes.data, len(rows), rows.strides[0]) for rows in (w, x, y)), blocks
        )

    def counts(self) -> list[int]:
        counts = (c_uint64 * 6)()
        self._call("counts", counts)
        return list(counts)

    def wait(self, cycles: int) -> bool:
        if self._silent_from is None:
            self._silent_from = self.cycle
        return bool(self._call("run", cycles, self._silent_from, self._patience))

    def reset(self) -> None:
        self._call("reset")

    def inject_error(self, *, write: bool, after: int = 0) -> None:
        """Answer one read, or one write, with SLVERR, once `after` more beats have gone well."""
        self._call("inject_error", write, after)

    def trace(self, path: Path | None) -> None:
        """Write waves from now on, or with None stop. The library must have been built with `trace`."""
        self._call("trace", None if path is None else os.fsencode(path))

    def close(self) -> None:
        self._handle = c_void_p()
        self._finalizer()

    def _access(self, offset: int, *, write: bool) -> None:
        if status := self._library.q8mm_access(self._open_handle(), offset, write, self._word):
            self._checked(status)
            raise RtlError(f"the register at {offset:#x} answered with an error")

    def _open_handle(self) -> c_void_p:
        if not self._handle:
            raise Error("the simulator is closed")
        return self._handle

    def _call(self, name: str, *arguments: object) -> int:
        return self._checked(getattr(self._library, f"q8mm_{name}")(self._open_handle(), *arguments))

    def _checked(self, status: int) -> int:
        if status < 0:
            raise RtlError(self._library.q8mm_message().decode(errors="replace").strip())
        return status
