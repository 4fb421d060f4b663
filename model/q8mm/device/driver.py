"""The driver of one core: all that knows the registers. Every bench and every backend goes through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from operator import add
from typing import Any

import numpy as np

from q8mm.device import regmap
from q8mm.device.descriptor import REGISTERS, WORD, Descriptor, array_steps, pack
from q8mm.device.job import MAX_SIZE, Job, Output
from q8mm.device.placement import AddressMap, Matrix
from q8mm.device.port import Port
from q8mm.device.register import Register
from q8mm.errors import RtlError
from q8mm.formats import FORMATS
from q8mm.formats.blocks import Floats
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import FEATURES, WEIGHT_FORMATS, Config

__all__ = ["REGISTERS", "Counters", "Descriptor", "Driver", "Entry", "Executor", "JobError", "Matrix"]

OnProgress = Callable[[float], None]
"""Is called with the share of the work that is done. It may raise, to give the work up."""

# The wait comes up for air this often, in steps of one lane: some tens of milliseconds of simulation.
_LANE_STEPS_PER_WAIT = 1 << 21
_MOST_CYCLES_PER_WAIT = 1 << 17


@dataclass(frozen=True)
class Entry:
    """One of several jobs for a core."""

    job: Job
    out: Output
    after: int = 0
    """How many of the jobs must be done before it reads anything."""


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
        return Counters(*map(add, vars(self).values(), vars(other).values()))

    def __mul__(self, times: int) -> "Counters":
        return Counters(*(value * times for value in vars(self).values()))


class JobError(RtlError):
    """The core ended a job with an error status."""

    def __init__(self, code: int) -> None:
        self.code = code
        self.name, meaning = regmap.ERRORS.get(code, (str(code), "This code is not in the register map."))
        super().__init__(f"the core reports {self.name}: {meaning}")

    def __reduce__(self) -> tuple[type["JobError"], tuple[int], dict[str, object]]:
        return JobError, (self.code,), self.__dict__


_COUNTER_OFFSETS = {
    field.name: [REGISTERS[f"{field.name}_{half}"].offset for half in ("lo", "hi")]
    for field in fields(Counters)
}


class Executor(ABC):
    """What the drivers of a core and of a bare unit share. After a fault or an interruption they reset it."""

    def execute(self, job: Job, on_progress: OnProgress | None = None) -> tuple[Output, Counters]:
        """Run a job from start to end."""
        y = job.new_output()
        return y, self.execute_many([Entry(job, y)], on_progress)

    @abstractmethod
    def execute_many(self, entries: Sequence[Entry], on_progress: OnProgress | None = None) -> Counters:
        """Run jobs in order. An error's `job` tells which failed."""


class Driver(Executor):
    """`config` gives the memory's timing. The rest of `.config` is as the core's registers tell it."""

    def __init__(self, port: Port, config: Config) -> None:
        self.port = port
        self.memory = AddressMap(port)
        self._table = b""  # What the core's table holds, which a reset leaves alone.
        for register, name in ((regmap.ID, "magic"), (regmap.VERSION, "major")):
            found, wanted = self.read(register)[name], register.fields[name].reset or 0
            if found != wanted:
                raise RtlError(f"the core's {register.name} register reads {found:#x}, not {wanted:#x}")
        capability = self.read(regmap.CAPABILITY)
        types = capability["formats"]
        if capability["more_formats"]:
            types = self.read(regmap.FORMATS_HI)["value"] * WORD + self.read(regmap.FORMATS_LO)["value"]
        formats = tuple(name for name in WEIGHT_FORMATS if types >> FORMATS[name].ggml_type & 1)
        features = tuple(name for bit, name in enumerate(FEATURES) if capability["features"] >> bit & 1)
        try:
            shape: dict[str, Any] = self.read(regmap.GEOMETRY) | self.read(regmap.TILING)
            self.config = replace(config, formats=formats, features=features, **shape)
        except ValueError as error:
            raise RtlError(f"the core's registers describe no legal core: {error}") from error

    def read(self, register: Register) -> dict[str, int]:
        return register.unpack(self.port.read_register(register.offset))

    def read_words(self, offsets: Sequence[int]) -> list[int]:
        return [self.port.read_register(offset) for offset in offsets]

    def write(self, register: Register, **values: int) -> None:
        self.port.write_register(register.offset, register.pack(**values))

    def execute_many(self, entries: Sequence[Entry], on_progress: OnProgress | None = None) -> Counters:
        """Through the queue, if there is one. An output that a later job reads must be kept in `memory`."""
        steps = [array_steps(self.config, *entry.job.shape) + 1 for entry in entries]
        counters, total, done, ahead = Counters(), sum(steps), 0, 0

        def report(share: float) -> None:
            if on_progress:
                on_progress((done + share * ahead) / total)

        for first, end in self._starts(entries):
            done, ahead = done + ahead, sum(steps[first:end])
            try:
                with ExitStack() as attached:
                    descriptors = [
                        self._describe(entry.job, entry.out, attached, max(entry.after - first, 0))
                        for entry in entries[first:end]
                    ]
                    counters += (self._run_queue if descriptors[1:] else self._run_alone)(descriptors, report)
            except RtlError as error:
                error.job = None if error.job is None else first + error.job
                raise
            report(1.0)
        return counters

    @contextmanager
    def placed(self, job: Job, out: Output | None = None) -> Iterator[tuple[Descriptor, Output]]:
        """Keeps the job's matrices in device memory. The output is whole once the block is left."""
        y = job.new_output() if out is None else out
        with ExitStack() as attached:
            yield self._describe(job, y, attached), y

    def load_table(self, table: Floats) -> None:
        wanted = table.tobytes()
        if wanted != self._table:
            self._table = b""
            for offset, word in zip(regmap.TABLE, np.frombuffer(wanted, np.uint32).tolist(), strict=True):
                self.port.write_register(offset, word)
            self._table = wanted

    def start(self, descriptor: Descriptor) -> None:
        for offset, word in descriptor.registers().items():
            self.port.write_register(offset, word)
        self._command(start=1)

    def start_queue(self, address: int, count: int) -> None:
        self.write(regmap.QUEUE_ADDR_LO, value=address % WORD)
        self.write(regmap.QUEUE_ADDR_HI, value=address // WORD)
        self.write(regmap.QUEUE_COUNT, value=count)
        self._command(start_queue=1)

    def abort(self) -> None:
        self.write(regmap.CONTROL, abort=1)

    def wait(self, *descriptors: Descriptor, on_progress: OnProgress | None = None) -> None:
        """Wait for the interrupt that ends these jobs."""
        config = self.config
        steps = sum(array_steps(config, job.m, job.n, job.k) for job in descriptors)
        # No core that makes progress needs a memory round trip for each block and each sum.
        trips = steps * (config.rows + config.cols) + sum(job.m * job.n + 100 for job in descriptors) + 1000
        limit = trips * (config.read_latency + config.write_latency + 64 / config.bandwidth)
        interval = min(_LANE_STEPS_PER_WAIT // (config.rows * config.cols), _MOST_CYCLES_PER_WAIT)
        waited = 0
        while not self.port.wait(interval):
            waited += interval
            if waited > limit:
                raise RtlError(f"hang: the job has not ended after {waited} cycles, though the bus is busy")
            if on_progress:
                on_progress(min(self._counters("compute_cycles")[0] / max(steps, 1), 1.0))

    def finish(self) -> Counters:
        """Acknowledge the interrupt, and raise `JobError` if the job did not run to its end."""
        error = self.read(regmap.STATUS)["error"]
        self.write(regmap.STATUS, done=1)
        if error:
            raise JobError(error)
        return self.counters()

    def counters(self) -> Counters:
        return Counters(*self._counters(*_COUNTER_OFFSETS))

    def jobs_done(self) -> int:
        """After an error, this is the index in the queue of the job that failed."""
        return self.read(regmap.JOBS_DONE)["value"]

    def _describe(self, job: Job, y: Output, attached: ExitStack, after: int = 0) -> Descriptor:
        """Its matrices stay in device memory until `attached` is closed."""

        def place(rows: Output, *, writable: bool = False) -> Matrix:
            return attached.enter_context(self.memory.placed(rows, writable=writable))

        def repeated(rows: Floats) -> Matrix:
            """A single row serves all."""
            return Matrix(place(rows).address, 0) if len(rows) == 1 else place(rows)

        if job.table is not None:
            self.load_table(job.table)
        if isinstance(job.w, SparseTensor):
            w, w_size = Matrix(place(job.w.data[None]).address, job.w.stride), job.w.nbytes
        else:
            w, w_size = place(job.w.data), 0
        first = job.addend_or_scale
        return Descriptor(
            *job.shape,
            job.w.spec.ggml_type,
            w,
            place(job.x.data),
            place(y, writable=True),
            job.mode,
            w_size,
            sums=None if job.sums is None else place(job.sums),
            addend=None if first is None else repeated(first),
            after=after,
            factor=None if job.factor is None else repeated(job.factor),
            reduce=regmap.REDUCE[job.reduce or "none"],
            y_format=regmap.Y_FORMAT[job.y_format.lower()] if job.quantize else 0,
            epsilon=job.epsilon,
        )

    def _command(self, **command: int) -> None:
        self.write(regmap.STATUS, done=1)
        self.write(regmap.IRQ_ENABLE, done=1)
        self.write(regmap.CONTROL, **command)

    def _starts(self, entries: Sequence[Entry]) -> Iterator[tuple[int, int]]:
        """The spans of entries that each start of the core takes. One table serves a whole queue."""
        most = MAX_SIZE if "queue" in self.config.features else 1
        first, table = 0, None
        for index, entry in enumerate(entries):
            wanted = None if entry.job.table is None else entry.job.table.tobytes()
            if index - first == most or (table and wanted and wanted != table):
                yield first, index
                first, table = index, None
            table = table or wanted
        if entries:
            yield first, len(entries)

    def _run_alone(self, descriptors: Sequence[Descriptor], on_progress: OnProgress) -> Counters:
        with self._reset_on_failure():
            self.start(*descriptors)
            self.wait(*descriptors, on_progress=on_progress)
            return self.finish()

    def _run_queue(self, descriptors: Sequence[Descriptor], on_progress: OnProgress) -> Counters:
        try:
            with self.memory.placed(pack(descriptors)) as queue, self._reset_on_failure():
                self.start_queue(queue.address, len(descriptors))
                self.wait(*descriptors, on_progress=on_progress)
                done = self.jobs_done()
                counters = self.finish()
                if done != len(descriptors):
                    raise RtlError(f"the core ended well after {done} of a queue's {len(descriptors)} jobs")
                return counters
        except JobError as error:
            error.job = min(done, len(descriptors) - 1)
            raise
        except RtlError as fault:
            # An assertion or a hang does not tell which of the jobs under way is its cause.
            for index, descriptor in enumerate(descriptors):
                try:
                    self._run_alone([replace(descriptor, after=0)], lambda _: on_progress(0.0))
                except RtlError as error:
                    error.job = index
                    raise error from None
            fault.job = None
            raise

    @contextmanager
    def _reset_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.port.reset()
            raise

    def _counters(self, *names: str) -> list[int]:
        words = self.read_words([offset for name in names for offset in _COUNTER_OFFSETS[name]])
        return [high * WORD + low for low, high in zip(words[::2], words[1::2], strict=True)]
