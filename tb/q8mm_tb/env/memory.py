"""The AXI4 slave: a `Store` behind five channels, with latency, errors and awkward orders.

A write takes effect only with its response, so an early interrupt finds the output unfinished.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

import cocotb
from cocotb.task import Task
from cocotb.triggers import Event, First
from cocotbext.axi import AxiBus, AxiResp

from q8mm.errors import RtlError
from q8mm.simulator.config import Config
from q8mm_tb.env.channels import Channel, Sink, Source
from q8mm_tb.env.clock import cycles, edges, now, time_ns
from q8mm_tb.env.store import Store

WriteOrder = Literal["any", "data_first", "address_first"]
"""Which of a burst's address and data the slave waits for, before it takes the other."""


READ_IDS = 4


@dataclass(eq=False)
class _Read:
    due: int
    id: int
    beats: range
    """The addresses of those still to send."""
    asked: int
    """The time of its address, in ns."""


@dataclass
class _Writes:
    """Bursts on their way. Either half may come first."""

    addresses: deque[list[int]] = field(default_factory=deque)
    data: deque[list[list[int]]] = field(default_factory=deque)
    """A beat is its data, its strobes and its time in ns."""
    whole: deque[tuple[int, int, int, list[list[int]]]] = field(default_factory=deque)
    """When the response is due, the ID, the address and the beats."""
    lead: int = 0
    """How many more bursts have given their address than have begun their data."""


class Memory:
    def __init__(self, dut: Any, timing: Config, random: Random) -> None:
        self._random, self._clock = random, dut.clk_i
        bus = AxiBus.from_prefix(dut, "m_axi", case_insensitive=False)
        self._ar = Sink(dut.clk_i, bus.read.ar, "ar", "id addr len", random)
        self._r = Source(dut.clk_i, bus.read.r, "r", "id data resp last", random)
        self._aw = Sink(dut.clk_i, bus.write.aw, "aw", "id addr len", random)
        self._w = Sink(dut.clk_i, bus.write.w, "w", "data strb last", random)
        self._b = Source(dut.clk_i, bus.write.b, "b", "id resp", random)
        self.channels: dict[str, Channel] = {
            "ar": self._ar,
            "r": self._r,
            "aw": self._aw,
            "w": self._w,
            "b": self._b,
        }
        self.bus_bytes = len(dut.m_axi_wstrb)
        self.store = Store(self.bus_bytes)
        self.timing = timing
        self.order: WriteOrder = "any"
        """It takes effect with `restart`."""
        self.id_delays: Sequence[int] = ()
        """More read latency for each ID. With any given, bursts overtake those of other IDs."""
        self.interleave = False
        """Each beat is of any ID that has one due, also in mid-burst."""
        self.on_overtaking: Callable[[str], None] = lambda kind: None
        self.transfers: Counter[str] = Counter()
        """So far, on each channel."""
        self.errors: dict[tuple[str, int], AxiResp] = {}
        """The response to give in place of OKAY, by channel (`r` or `b`) and count of `transfers`."""
        self.failing: Collection[int] = ()
        """A read of the beat that starts at one of these addresses gets SLVERR, and so does a write burst."""
        self.fault: RtlError | None = None
        self.faulted = Event()
        self.on_burst: Callable[[str, int, int], object] = lambda channel, address, beats: None
        self._tasks: list[Task[None]] = []
        self._in_flight: Counter[str] = Counter()
        self._asked = Event()
        self._written: list[tuple[int, int, int]] = []  # Each beat's address, strobes and time.
        self.babble()

    def stop(self) -> None:
        """Drop all that is in flight, and take nothing until `restart`."""
        for task in self._tasks:
            task.cancel()
        for channel in self.channels.values():
            channel.reset()
        self._in_flight.clear()
        self.fault = None
        self.faulted.clear()

    def restart(self) -> None:
        self.stop()
        reads, writes = list[_Read](), _Writes()
        work = (
            self._take_reads(reads),
            self._answer_reads(reads),
            self._take_addresses(writes),
            self._take_data(writes),
            self._answer_writes(writes),
        )
        self._tasks = [cocotb.start_soon(coroutine) for coroutine in work]

    def babble(self) -> None:
        self._r.babble()
        self._b.babble()

    def stuck_channel(self) -> str | None:
        """What the core is waiting for, if it is waiting for this memory."""
        for name, channel in self.channels.items():
            if channel.valid.value and not channel.ready.value:
                return f"{name.upper()}VALID is high and {name.upper()}READY stays low"
            if self._in_flight[name]:
                return f"the {name.upper()} channel owes a response"
        return None

    def written_at(self, address: int) -> int | None:
        """The time in ns of the last beat that wrote this byte."""
        lane = address % self.bus_bytes
        beats = reversed(self._written)
        return next((time for at, strobe, time in beats if at == address - lane and strobe >> lane & 1), None)

    def _count(self, channel: str, address: int | None = None) -> AxiResp:
        self.transfers[channel] += 1
        usual = AxiResp.SLVERR if address in self.failing else AxiResp.OKAY
        return self.errors.pop((channel, self.transfers[channel]), usual)

    def _report(self, time: int, fault: object) -> AxiResp:
        self.fault = self.fault or RtlError(f"at {time} ns: {fault}")
        self.faulted.set()
        return AxiResp.DECERR

    async def _take_reads(self, reads: list[_Read]) -> None:
        while True:
            await self._ar.rest_until(lambda: self._in_flight["r"] < self.timing.outstanding)
            id, address, length = await self._ar.receive()
            self._count("ar")
            self._in_flight["r"] += 1
            self.on_burst("ar", address, length + 1)
            due = now() + self.timing.read_latency + (self.id_delays[id] if self.id_delays else 0)
            first = address - address % self.bus_bytes
            beats = range(first, first + (length + 1) * self.bus_bytes, self.bus_bytes)
            reads.append(_Read(due, id, beats, time_ns()))
            self._asked.set()

    async def _next_read(self, reads: list[_Read]) -> _Read:
        """One whose beat may be taken at the next edge. Those of one ID stay in order."""
        while True:
            free, next_edge = self.interleave or self.id_delays, now() + 1
            heads = {read.id: read for read in reversed(reads if free else reads[:1])}.values()
            if due := [read for read in heads if read.due <= next_edge]:
                return self._random.choice(due)
            self._r.rest()
            self._asked.clear()
            if not heads:
                await self._asked.wait()
                continue
            left = min(read.due for read in heads) - next_edge
            if self.id_delays and left > 1:  # A later one may be due sooner.
                await First(self._asked.wait(), cycles(left - 1))
                left = 1
            await edges(self._clock, left)

    async def _answer_reads(self, reads: list[_Read]) -> None:
        read = None
        while True:
            if not read or not read.beats or self.interleave:
                before, read = read, await self._next_read(reads)
                if before and before.beats and before is not read:
                    self.on_overtaking("interleaved")
                elif read is not reads[0]:
                    self.on_overtaking("reordered")
            data, response = 0, self._count("r", read.beats[0])
            try:
                data = self.store.read(read.beats[0])
            except RtlError as fault:
                response = self._report(read.asked, fault)
            read.beats = read.beats[1:]
            await self._r.send(read.id, data, response, not read.beats)
            if not read.beats:
                reads.remove(read)
                self._in_flight["r"] -= 1
                self._ar.wake()

    async def _take_addresses(self, writes: _Writes) -> None:
        def may() -> bool:
            room = self._in_flight["b"] + len(writes.addresses) < self.timing.outstanding
            return room and (self.order != "data_first" or writes.lead < 0)

        while True:
            await self._aw.rest_until(may)
            _, address, length = request = await self._aw.receive()
            self._count("aw")
            self.on_burst("aw", address, length + 1)
            writes.lead += 1
            self._w.wake()
            writes.addresses.append(request)
            self._pair(writes)

    async def _take_data(self, writes: _Writes) -> None:
        while True:
            await self._w.rest_until(lambda: self.order != "address_first" or writes.lead > 0)
            beats: list[list[int]] = []
            last = 0
            while not last:
                data, strobe, last = await self._w.receive()
                beats.append([data, strobe, time_ns()])
                self._count("w")
                if len(beats) == 1:
                    writes.lead -= 1
                    self._aw.wake()
            writes.data.append(beats)
            self._pair(writes)

    def _pair(self, writes: _Writes) -> None:
        if writes.addresses and writes.data:
            (id, address, length), beats = writes.addresses.popleft(), writes.data.popleft()
            if len(beats) != length + 1:
                burst = f"{length + 1} of the write at {address:#x}"
                self._report(time_ns(), f"AXI: WLAST came on beat {len(beats)} of {burst}")
            self._in_flight["b"] += 1
            writes.whole.append((now() + self.timing.write_latency, id, address, beats))
            self._b.wake()

    async def _answer_writes(self, writes: _Writes) -> None:
        while True:
            await self._b.rest_until(lambda: writes.whole)
            due, id, address, beats = writes.whole.popleft()
            if (left := due - now() - 1) > 0:
                self._b.rest()
                await edges(self._clock, left)
            response = self._count("b", address)
            for index, (data, strobe, time) in enumerate(beats, address // self.bus_bytes):
                self._written.append((index * self.bus_bytes, strobe, time))
                try:
                    self.store.write(index * self.bus_bytes, data, strobe)
                except RtlError as fault:
                    response = self._report(time, fault)
            await self._b.send(id, response)
            self._in_flight["b"] -= 1
            self._aw.wake()
