"""The core under cocotb as a `Port`, so that the benches run the library's own driver.

The driver is synchronous. It runs in a thread of `cocotb.task.bridge`, and each call resumes the simulation.
"""

import random
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import cocotb
import numpy as np
from cocotb.task import Task
from cocotb.triggers import FallingEdge, First, RisingEdge
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp
from cocotbext.axi.axil_channels import AxiLiteARTransaction, AxiLiteAWTransaction, AxiLiteWTransaction
from numpy.typing import NDArray

from q8mm.device.driver import Matrix
from q8mm.errors import RtlError
from q8mm.simulator.config import Config
from q8mm.simulator.simulator import longest_silence
from q8mm_tb.env.channels import SPELLS
from q8mm_tb.env.clock import Caller, cycles, now, start_in_reset
from q8mm_tb.env.memory import Memory, WriteOrder
from q8mm_tb.env.origin import ArrayProbe
from q8mm_tb.env.signals import babble, reader
from q8mm_tb.env.store import PAGE, Region

T = TypeVar("T")

MEMORY_CHANNELS = ("ar", "r", "aw", "w", "b")
CHANNELS = (*MEMORY_CHANNELS, *(f"lite_{name}" for name in MEMORY_CHANNELS))

_DRIVEN = {
    "lite_ar": "araddr arprot",
    "lite_aw": "awaddr awprot",
    "lite_w": "wdata wstrb",
}
_ALL_LANES = 0b1111
_REGISTER_PATIENCE = 10_000
_WATCH_CYCLES = 1000


class BusPort(Caller):
    def __init__(self, dut: Any, config: Config, seed: int) -> None:
        super().__init__()
        self.dut = dut
        self._random = random.Random(seed)
        start_in_reset(dut)
        if hasattr(dut, "test_en_i"):
            dut.test_en_i.value = 0
        self.memory = Memory(dut, config, self._random)
        self.probe = ArrayProbe(dut)
        bus = AxiLiteBus.from_prefix(dut, "s_axil", case_insensitive=False)
        self.host = AxiLiteMaster(bus, dut.clk_i, dut.rst_ni, False)
        self.channels: dict[str, Any] = {}
        """Those of `host`."""
        for name in MEMORY_CHANNELS:
            side = self.host.read_if if "r" in name else self.host.write_if
            self.channels[f"lite_{name}"] = getattr(side, f"{name}_channel")
        self._stalls: dict[str, float] = {}
        self._accessing: Task[Any] | None = None
        self._answers = 0
        self._posted: list[tuple[int, int]] | None = None
        self._regions: dict[int, Region] = {}
        self._next_address = 1 << 20
        for name in _DRIVEN:
            cocotb.start_soon(self._babble(FallingEdge(self.channels[name].valid), [name]))
        cocotb.start_soon(self._watch_accesses())

    def read_register(self, offset: int) -> int:
        return self.read_registers([offset])[0]

    def read_registers(self, offsets: Sequence[int]) -> list[int]:
        """In turn, with one change of threads for all."""
        return self.access(self._read(offsets))

    def write_register(self, offset: int, value: int) -> None:
        if self._posted is None:
            self.access(self._write([(offset, value)]))
        else:
            self._posted.append((offset, value))

    @contextmanager
    def posting(self) -> Iterator[None]:
        """The block only writes registers. That is done at its end, with one change of threads for all."""
        self._posted = writes = list[tuple[int, int]]()
        try:
            yield
        finally:
            self._posted = None
        if writes:
            self.access(self._write(writes))

    def write_lanes(self, offset: int, value: int, strobe: int) -> AxiResp:
        """A write with any strobes. All of `value` is on the bus."""
        return self.access(self._write_lanes(offset, value, strobe))

    def access(self, transfer: Coroutine[Any, Any, T]) -> T:
        """Carry out a transfer of `host`."""
        return self.call(self._access(transfer))

    def attach(self, data: NDArray[np.uint8], *, writable: bool, scratch: bool = False) -> int:
        address = self._next_address
        self._next_address += (data.size // PAGE + 2) * PAGE
        self._regions[address] = Region(data.reshape(1, -1), address, data.size, writable)
        self.memory.store.map(self._regions[address])
        return address

    def move(self, attached: Matrix, to: Matrix, *, one_row: bool) -> None:
        """Lay an attached matrix out elsewhere. It is still detached by its first address."""
        old = self._regions[attached.address]
        self.memory.store.unmap(old)
        rows = old.rows if one_row or not old.rows.size else old.rows.reshape(-1, attached.stride)
        self._regions[attached.address] = Region(rows, to.address, to.stride, old.writable)
        self.memory.store.map(self._regions[attached.address])

    def detach(self, address: int) -> None:
        self.memory.store.unmap(self._regions.pop(address))

    def wait(self, cycles: int) -> bool:
        return self.call(self._wait(cycles))

    def reset(self) -> None:
        self.call(self._reset())

    def shape_traffic(self, order: WriteOrder, stalls: Mapping[str, float]) -> None:
        """From now on, hold each of these `CHANNELS` back for this share of the time, at random."""
        self.call(self._shape_traffic(order, stalls))

    def babble_in_every_cycle(self) -> None:
        """Idle payloads otherwise change only as their VALID falls, which is far quicker to simulate."""
        self.spawn(self._babble(FallingEdge(self.dut.clk_i), list(_DRIVEN), memory=True))

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> Task[T]:
        """It runs whenever the simulation does, until the test ends."""

        async def start() -> Task[T]:
            return cocotb.start_soon(coroutine)

        return self.call(start())

    def seed_stalls(self, seed: int) -> None:
        self._random.seed(seed)

    async def _reset(self) -> None:
        """As short as a synchronous reset can be: one rising edge."""
        await FallingEdge(self.dut.clk_i)
        self.dut.rst_ni.value = 0
        self.memory.stop()
        await FallingEdge(self.dut.clk_i)
        self.dut.rst_ni.value = 1
        self.memory.restart()
        await FallingEdge(self.dut.clk_i)

    async def _wait(self, limit: int) -> bool:
        memory, end = self.memory, now() + limit
        quiet_since, transfers = now(), memory.transfers.total()
        while not (memory.fault or self.dut.irq_o.value) and now() < end:
            await First(
                RisingEdge(self.dut.irq_o), memory.faulted.wait(), cycles(min(end - now(), _WATCH_CYCLES))
            )
            if memory.transfers.total() != transfers:
                quiet_since, transfers = now(), memory.transfers.total()
            elif now() - quiet_since > longest_silence(memory.timing) + max(memory.id_delays, default=0):
                cause = memory.stuck_channel() or "the core waits for no channel"
                raise RtlError(f"hang: the bus has been still for {now() - quiet_since} cycles, and {cause}")
        if memory.fault:
            raise memory.fault
        return bool(self.dut.irq_o.value)

    async def _shape_traffic(self, order: WriteOrder, shares: Mapping[str, float]) -> None:
        self.memory.order = order
        for name, channel in self.memory.channels.items():
            channel.stall = shares.get(name, 0)
        self.memory.restart()
        for name in self._stalls:
            self.channels[name].pause = False
        self._stalls = {name: share for name, share in shares.items() if share and name in self.channels}

    # These use the channels of `host`, and not its queues of commands, which would take as long again.
    async def _read(self, offsets: Sequence[int]) -> list[int]:
        words = []
        for offset in offsets:
            self.channels["lite_ar"].send_nowait(AxiLiteARTransaction(araddr=offset))
            answer = await self.channels["lite_r"].recv()
            self._answered("reading", offset, AxiResp(int(answer.rresp)))
            words.append(int(answer.rdata))
        return words

    async def _write(self, writes: Sequence[tuple[int, int]]) -> None:
        for offset, value in writes:
            self._answered("writing", offset, await self._write_lanes(offset, value, _ALL_LANES))

    async def _write_lanes(self, offset: int, value: int, strobe: int) -> AxiResp:
        self.channels["lite_aw"].send_nowait(AxiLiteAWTransaction(awaddr=offset))
        self.channels["lite_w"].send_nowait(AxiLiteWTransaction(wdata=value, wstrb=strobe))
        return AxiResp(int((await self.channels["lite_b"].recv()).bresp))

    def _answered(self, doing: str, offset: int, response: AxiResp) -> None:
        if response != AxiResp.OKAY:
            raise RtlError(f"{doing} the register at {offset:#x} was answered with {response.name}")
        self._answers += 1

    async def _access(self, transfer: Coroutine[Any, Any, T]) -> T:
        staller = cocotb.start_soon(self._stall()) if self._stalls else None
        self._accessing = task = cocotb.start_soon(transfer)
        await task.complete
        if staller:
            staller.cancel()
        if task.cancelled():
            raise RtlError("hang: the register port does not answer")
        return task.result()

    async def _watch_accesses(self) -> None:
        """A timer for each access would take as long as the access."""
        while True:
            access, answers = self._accessing, self._answers
            await cycles(_REGISTER_PATIENCE)
            if access and answers == self._answers:
                access.cancel()

    async def _babble(self, moment: FallingEdge, names: list[str], *, memory: bool = False) -> None:
        """A payload means nothing while VALID is low, so it is then noise."""
        payloads = [
            (reader(channel.valid), [getattr(channel.bus, field) for field in _DRIVEN[name].split()])
            for name in names
            for channel in [self.channels[name]]
        ]
        while True:
            await moment
            if memory:
                self.memory.babble()
            for valid, signals in payloads:
                for signal in () if valid() else signals:
                    babble(signal, self._random)

    async def _stall(self) -> None:
        """One task for all of the host's channels, which sleeps between changes."""
        while True:
            for name, share in self._stalls.items():
                self.channels[name].pause = self._random.random() < share
            await cycles(self._random.choice(SPELLS))
