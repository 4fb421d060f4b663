"""The driver of one core: all that knows the registers. Every bench and every backend goes through it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.device import regmap
from q8mm.device.job import Job, Output
from q8mm.device.placement import Matrix, Memory
from q8mm.device.port import Port
from q8mm.device.register import Register
from q8mm.errors import RtlError
from q8mm.formats import FORMATS
from q8mm.formats.blocks import Floats
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import LANE_VALUES, WEIGHT_FORMATS, Config

__all__ = ["REGISTERS", "Counters", "Descriptor", "Driver", "JobError", "Matrix"]

REGISTERS = {register.name: register for register in regmap.ALL}
_WORD = 1 << 32
# The wait comes up for air this often, in steps of one lane: some tens of milliseconds of simulation.
_LANE_STEPS_PER_WAIT = 1 << 21
_MOST_CYCLES_PER_WAIT = 1 << 17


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
    mode: tuple[str, ...] = ()
    """The features that the job uses."""
    w_size: int = 0
    sums: Matrix | None = None
    addend: Matrix | None = None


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
        self.memory = Memory(port)
        self._table = b""  # What the core's table holds, which a reset leaves alone.
        for register, name in ((regmap.ID, "magic"), (regmap.VERSION, "major")):
            found, wanted = self.read(register)[name], register.fields[name].reset or 0
            if found != wanted:
                raise RtlError(f"the core's {register.name} register reads {found:#x}, not {wanted:#x}")
        capability = self.read(regmap.CAPABILITY)
        formats = tuple(
            name for name in WEIGHT_FORMATS if capability["formats"] >> FORMATS[name].ggml_type & 1
        )
        features = tuple(name for name, bit in regmap.MODE.unpack(capability["features"]).items() if bit)
        try:
            shape = self.read(regmap.GEOMETRY) | self.read(regmap.TILING)
            self.config = replace(config, formats=formats, features=features, **shape)
        except ValueError as error:
            raise RtlError(f"the core's registers describe no legal core: {error}") from error

    def read(self, register: Register) -> dict[str, int]:
        return register.unpack(self.port.read_register(register.offset))

    def write(self, register: Register, **values: int) -> None:
        self.port.write_register(register.offset, register.pack(**values))

    def execute(
        self, job: Job, on_progress: Callable[[float], None] | None = None, out: Output | None = None
    ) -> tuple[Output, Counters]:
        """Run a job from start to end. After a fault or an interruption the core is reset."""
        with self.placed(job, out) as (descriptor, y):
            try:
                self.start(descriptor)
                self.wait(descriptor, on_progress)
                counters = self.finish()
            except BaseException:
                self.port.reset()
                raise
        return y, counters

    @contextmanager
    def placed(self, job: Job, out: Output | None = None) -> Iterator[tuple[Descriptor, Output]]:
        """Keeps the job's matrices in device memory. The output is whole once the block is left."""
        y = job.new_output() if out is None else out
        if job.table is not None:
            self.load_table(job.table)
        with ExitStack() as attached:

            def place(rows: NDArray[Any], *, writable: bool = False) -> Matrix:
                return attached.enter_context(self.memory.placed(rows, writable=writable))

            if isinstance(job.w, SparseTensor):
                w, w_size = replace(place(job.w.data[None]), stride=job.w.stride), job.w.nbytes
            else:
                w, w_size = place(job.w.data), 0
            matrices = w, place(job.x.data), place(y, writable=True)
            sums, addend = (None if rows is None else place(rows) for rows in (job.sums, job.addend))
            if addend and job.addend is not None and len(job.addend) == 1:
                addend = replace(addend, stride=0)
            yield (
                Descriptor(*job.shape, job.w.spec.ggml_type, *matrices, job.features, w_size, sums, addend),
                y,
            )

    def load_table(self, table: Floats) -> None:
        wanted = table.tobytes()
        if wanted != self._table:
            self._table = b""
            for offset, word in zip(regmap.TABLE, np.frombuffer(wanted, np.uint32).tolist(), strict=True):
                self.port.write_register(offset, word)
            self._table = wanted

    def start(self, descriptor: Descriptor) -> None:
        for name in "mnk":
            self.write(REGISTERS[name], value=getattr(descriptor, name))
        self.write(regmap.FORMAT, value=descriptor.ggml_type)
        self.write(regmap.MODE, **dict.fromkeys(descriptor.mode, 1))
        if "sparse" in descriptor.mode:
            self.write(regmap.W_SIZE, value=descriptor.w_size)
        for name in ("w", "x", "y", "sums", "addend"):
            if matrix := getattr(descriptor, name):
                self.write(REGISTERS[f"{name}_matrix_addr_lo"], value=matrix.address % _WORD)
                self.write(REGISTERS[f"{name}_matrix_addr_hi"], value=matrix.address // _WORD)
                self.write(REGISTERS[f"{name}_matrix_stride"], value=matrix.stride)
        self.write(regmap.STATUS, done=1)
        self.write(regmap.IRQ_ENABLE, done=1)
        self.write(regmap.CONTROL, start=1)

    def abort(self) -> None:
        self.write(regmap.CONTROL, abort=1)

    def wait(self, descriptor: Descriptor, on_progress: Callable[[float], None] | None = None) -> None:
        """Wait for the interrupt. `on_progress` hears the share that is done, and may raise to give up."""
        config = self.config
        steps = (
            -(-descriptor.m // config.cols)
            * -(-descriptor.n // config.rows)
            * max(descriptor.k // LANE_VALUES, 1)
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
        low, high = (self.port.read_register(REGISTERS[f"{name}_{half}"].offset) for half in ("lo", "hi"))
        return high * _WORD + low
