"""The AXI4 slave: a `Store` behind cocotbext-axi's channels, with latency, errors and awkward orders.

A write takes effect only with its response, so an early interrupt finds the output unfinished.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

import cocotb
from cocotb.queue import Queue
from cocotb.task import Task
from cocotb.triggers import Event, First
from cocotbext.axi import AxiBus, AxiResp
from cocotbext.axi import axi_channels as axi

from q8mm.errors import RtlError
from q8mm.simulator.config import Config
from q8mm_tb.env.clock import cycles, now
from q8mm_tb.env.store import Store

WriteOrder = Literal["any", "data_first", "address_first"]
"""Which of a burst's address and data the slave waits for, before it takes the other."""


READ_IDS = 4
_LEAD = 2  # A source drives at the next edge, and the core samples at the one after.


@dataclass(eq=False)
class _Read:
    due: int
    id: int
    beats: range
    """The addresses of those still to send."""


class Memory:
    def __init__(self, dut: Any, timing: Config, random: Random) -> None:
        self._random = random
        bus = AxiBus.from_prefix(dut, "m_axi")
        wiring = dut.clk_i, dut.rst_ni, False
        self.channels = {
            "ar": axi.AxiARSink(bus.read.ar, *wiring),
            "r": axi.AxiRSource(bus.read.r, *wiring),
            "aw": axi.AxiAWSink(bus.write.aw, *wiring),
            "w": axi.AxiWSink(bus.write.w, *wiring),
            "b": axi.AxiBSource(bus.write.b, *wiring),
        }
        for name in ("ar", "r", "aw", "b"):
            self.channels[name].queue_occupancy_limit = 2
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

    def restart(self) -> None:
        """Drop all that is in flight."""
        for task in self._tasks:
            task.cancel()
        for channel in self.channels.values():
            channel.clear()
            channel.pause = False
        self.fault = None
        self.faulted.clear()
        self._in_flight: Counter[str] = Counter()
        self._retired = {"r": Event(), "b": Event()}
        reads: list[_Read] = []
        self._asked = Event()
        writes: Queue[tuple[int, Any, list[Any]]] = Queue()
        work = (
            self._take_reads(reads),
            self._answer_reads(reads),
            self._take_writes(writes),
            self._answer_writes(writes),
        )
        self._tasks = [cocotb.start_soon(coroutine) for coroutine in work]

    def stuck_channel(self) -> str | None:
        """What the core is waiting for, if it is waiting for this memory."""
        for name, channel in self.channels.items():
            if channel.valid.value and not channel.ready.value:
                return f"{name.upper()}VALID is high and {name.upper()}READY stays low"
            if name in self._retired and (self._in_flight[name] or not channel.empty()):
                return f"the {name.upper()} channel owes a response"
        return None

    async def _admit(self, answering: str) -> None:
        while self._in_flight[answering] >= self.timing.outstanding:
            self._retired[answering].clear()
            await self._retired[answering].wait()

    def _retire(self, answering: str) -> None:
        self._in_flight[answering] -= 1
        self._retired[answering].set()

    def _count(self, channel: str, address: int | None = None) -> AxiResp:
        self.transfers[channel] += 1
        usual = AxiResp.SLVERR if address in self.failing else AxiResp.OKAY
        return self.errors.pop((channel, self.transfers[channel]), usual)

    def _report(self, fault: RtlError) -> AxiResp:
        self.fault = self.fault or fault
        self.faulted.set()
        return AxiResp.DECERR

    async def _take_reads(self, reads: list[_Read]) -> None:
        while True:
            await self._admit("r")
            request = await self.channels["ar"].recv()
            self._count("ar")
            self._in_flight["r"] += 1
            address, beats, id = int(request.araddr), int(request.arlen) + 1, int(request.arid)
            self.on_burst("ar", address, beats)
            due = now() + self.timing.read_latency + (self.id_delays[id] if self.id_delays else 0)
            first = address - address % self.bus_bytes
            reads.append(_Read(due, id, range(first, first + beats * self.bus_bytes, self.bus_bytes)))
            self._asked.set()

    async def _next_read(self, reads: list[_Read]) -> _Read:
        """Those of one ID stay in order."""
        while True:
            free = self.interleave or self.id_delays
            heads = list({read.id: read for read in reversed(reads if free else reads[:1])}.values())
            if due := [read for read in heads if read.due <= now() + _LEAD]:
                return self._random.choice(due)
            self._asked.clear()
            if heads:
                await First(self._asked.wait(), cycles(min(read.due for read in heads) - now() - _LEAD))
            else:
                await self._asked.wait()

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
                response = self._report(fault)
            read.beats = read.beats[1:]
            beat = axi.AxiRTransaction(rid=read.id, rdata=data, rresp=response, rlast=not read.beats)
            await self.channels["r"].send(beat)
            if not read.beats:
                reads.remove(read)
                self._retire("r")

    async def _take_writes(self, writes: Queue[tuple[int, Any, list[Any]]]) -> None:
        addresses, data = self.channels["aw"], self.channels["w"]
        while True:
            await self._admit("b")
            if self.order == "data_first":
                addresses.pause = True
                await data.wait()
                addresses.pause = False
            elif self.order == "address_first":
                data.pause = True
                await addresses.wait()
                data.pause = False
            request = await addresses.recv()
            self._count("aw")
            self.on_burst("aw", int(request.awaddr), int(request.awlen) + 1)
            beats = []
            for _ in range(int(request.awlen) + 1):
                beats.append(await data.recv())
                self._count("w")
            self._in_flight["b"] += 1
            writes.put_nowait((now() + self.timing.write_latency, request, beats))

    async def _answer_writes(self, writes: Queue[tuple[int, Any, list[Any]]]) -> None:
        while True:
            due, request, beats = await writes.get()
            await _until(due)
            response = self._count("b", int(request.awaddr))
            try:
                for index, beat in enumerate(beats, int(request.awaddr) // self.bus_bytes):
                    self.store.write(index * self.bus_bytes, int(beat.wdata), int(beat.wstrb))
            except RtlError as fault:
                response = self._report(fault)
            await self.channels["b"].send(axi.AxiBTransaction(bid=request.awid, bresp=response))
            self._retire("b")


async def _until(due: int) -> None:
    if (left := due - now() - _LEAD) > 0:
        await cycles(left)
