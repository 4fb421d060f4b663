"""The driver of one core: all that knows the registers. Every bench and every backend goes through it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from q8mm.device import regmap
from q8mm.device.job import Job
from q8mm.device.port import Port
from q8mm.device.register import Register
from q8mm.errors import RtlError
from q8mm.formats import BLOCK, FORMATS
from q8mm.simulator.config import WEIGHT_FORMATS, Config

_REGISTERS = {register.name: register for register in regmap.ALL}
_WORD = 1 << 32
# The wait comes up for air this often, in steps of one lane: some tens of milliseconds of simulation.
_LANE_STEPS_PER_WAIT = 1 << 21
_MOST_CYCLES_PER_WAIT = 1 << 17


@dataclass(frozen=True)
class Matrix:
    address: int
    stride: int  # Bytes from row to row.


@dataclass(frozen=True)
class Descriptor:
    """What the job registers hold."""

    m: int
    n: int
    k: int
    ggml_type: int
    w: Matrix
    x: Matrix
    y: Matrix


@dataclass(frozen=True)
class Counters:
    """The counter registers. The five after `cycles` add up to it."""

    cycles: int = 0
    compute_cycles: int = 0
    load_stalls: int = 0
    store_stalls: int = 0
    sum_stalls: int = 0
    idle_cycles: int = 0
    read_beats: int = 0
    write_beats: int = 0

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


class JobError(RtlError):
    """The core ended a job with an error status."""

    def __init__(self, code: int) -> None:
        self.code = code
        self.name, meaning = regmap.ERRORS.get(code, (str(code), "This code is not in the register map."))
        super().__init__(f"the core reports {self.name}: {meaning}")

    def __reduce__(self) -> tuple[type["JobError"], tuple[int], dict[str, object]]:
        return JobError, (self.code,), self.__dict__


class Driver:
    """`config` gives the memory's timing. The rest of `.config` is as the core's registers tell it."""

    def __init__(self, port: Port, config: Config) -> None:
        self.port = port
        for register, name in ((regmap.ID, "magic"), (regmap.VERSION, "major")):
            found, wanted = self.read(register)[name], register.fields[name].reset or 0
            if found != wanted:
                raise RtlError(f"the core's {register.name} register reads {found:#x}, not {wanted:#x}")
        accepted = self.read(regmap.CAPABILITY)["formats"]
        formats = tuple(name for name in WEIGHT_FORMATS if accepted >> FORMATS[name].ggml_type & 1)
        try:
            shape = self.read(regmap.GEOMETRY) | self.read(regmap.TILING)
            self.config = replace(config, formats=formats, **shape)
        except ValueError as error:
            raise RtlError(f"the core's registers describe no legal core: {error}") from error

    def read(self, register: Register) -> dict[str, int]:
        return register.unpack(self.port.read_register(register.offset))

    def write(self, register: Register, **values: int) -> None:
        self.port.write_register(register.offset, register.pack(**values))

    def execute(
        self, job: Job, on_progress: Callable[[float], None] | None = None
    ) -> tuple[NDArray[np.float32], Counters]:
        """Run a job from start to end. After a fault or an interruption the core is reset."""
        with self.placed(job) as (descriptor, y):
            try:
                self.start(descriptor)
                self.wait(descriptor, on_progress)
                counters = self.finish()
            except BaseException:
                self.port.reset()
                raise
        return y, counters

    @contextmanager
    def placed(self, job: Job) -> Iterator[tuple[Descriptor, NDArray[np.float32]]]:
        """Keeps the job's matrices in device memory. The output is whole once the block is left."""
        m, n, k = job.shape
        y = np.full((m, n), np.nan, np.float32)
        with ExitStack() as attached:

            def matrix(rows: NDArray[np.uint8], *, writable: bool = False) -> Matrix:
                address = self.port.attach(np.ascontiguousarray(rows).reshape(-1), writable=writable)
                attached.callback(self.port.detach, address)
                return Matrix(address, rows.shape[1])

            matrices = matrix(job.w.data), matrix(job.x.data), matrix(y.view(np.uint8), writable=True)
            yield Descriptor(m, n, k, job.w.spec.ggml_type, *matrices), y

    def start(self, descriptor: Descriptor) -> None:
        for name in "mnk":
            self.write(_REGISTERS[name], value=getattr(descriptor, name))
        self.write(regmap.FORMAT, value=descriptor.ggml_type)
        for name in "wxy":
            matrix = getattr(descriptor, name)
            self.write(_REGISTERS[f"{name}_matrix_addr_lo"], value=matrix.address % _WORD)
            self.write(_REGISTERS[f"{name}_matrix_addr_hi"], value=matrix.address // _WORD)
            self.write(_REGISTERS[f"{name}_matrix_stride"], value=matrix.stride)
        self.write(regmap.STATUS, done=1)
        self.write(regmap.IRQ_ENABLE, done=1)
        self.write(regmap.CONTROL, start=1)

    def abort(self) -> None:
        self.write(regmap.CONTROL, abort=1)

    def wait(self, descriptor: Descriptor, on_progress: Callable[[float], None] | None = None) -> None:
        """Wait for the interrupt. `on_progress` hears the share that is done, and may raise to give up."""
        config = self.config
        steps = (
            -(-descriptor.m // config.cols) * -(-descriptor.n // config.rows) * max(descriptor.k // BLOCK, 1)
        )
        # No core that makes progress needs a memory round trip for each block and each sum.
        round_trip = config.read_latency + config.write_latency + 64 / config.bandwidth
        limit = (steps * (config.rows + config.cols) + descriptor.m * descriptor.n + 1000) * round_trip
        interval = min(_LANE_STEPS_PER_WAIT // (config.rows * config.cols), _MOST_CYCLES_PER_WAIT)
        waited = 0
        while not self.port.wait(interval):
            waited += interval
            if waited > limit:
                raise RtlError(f"hang: the job has not ended after {waited} cycles, though the bus is busy")
            if on_progress:
                on_progress(min(self._counter("compute_cycles") / max(steps, 1), 1.0))

    def finish(self) -> Counters:
        """Acknowledge the interrupt, and raise `JobError` if the job did not run to its end."""
        error = self.read(regmap.STATUS)["error"]
        self.write(regmap.STATUS, done=1)
        if error:
            raise JobError(error)
        return self.counters()

    def counters(self) -> Counters:
        return Counters(*(self._counter(field.name) for field in fields(Counters)))

    def _counter(self, name: str) -> int:
        low, high = (self.port.read_register(_REGISTERS[f"{name}_{half}"].offset) for half in ("lo", "hi"))
        return high * _WORD + low
