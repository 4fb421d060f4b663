"""Our ends of the memory's valid/ready channels.

Python's time goes by the wake-up, so each end runs inside its user's task and wakes once for a beat. Both act
just after a rising edge of the clock: when `send` or `receive` returns, call it again or `rest`.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from cocotb.handle import Immediate
from cocotb.triggers import Event, RisingEdge

from q8mm_tb.env.clock import edges, now
from q8mm_tb.env.signals import babble, reader, writer

SPELLS = (1, 1, 1, 2, 3, 5, 12)
"""The cycles for which a channel stalls, or runs, before it draws again."""


class Channel:
    """`bus` is one of cocotbext-axi's, whose signals begin with `name`."""

    def __init__(self, clock: Any, bus: Any, name: str, fields: str, random: Random) -> None:
        self.valid, self.ready, *self._payload = (
            getattr(bus, name + field) for field in ("valid", "ready", *fields.split())
        )
        self.stall = 0.0
        """The share of the time for which it is held back."""
        self._clock, self._edge, self._random = clock, RisingEdge(clock), random
        self._ours, self._theirs = (self.valid, self.ready)[:: 1 if isinstance(self, Source) else -1]
        self._read_theirs, *self._read_payload = map(reader, (self._theirs, *self._payload))
        self._write_ours, *self._write_payload = map(writer, (self._ours, *self._payload))
        self._theirs_rises = RisingEdge(self._theirs)
        self._ours.value = Immediate(0)
        self._raised = False
        self._runs_until = 0
        self._woken = Event()

    def rest(self) -> None:
        if self._raised:
            self._raised = False
            self._write_ours(0)

    def reset(self) -> None:
        self.rest()
        self._runs_until = 0

    async def rest_until(self, holds: Callable[[], object]) -> None:
        """It looks again after each `wake`."""
        while not holds():
            self.rest()
            self._woken.clear()
            await self._woken.wait()

    def wake(self) -> None:
        self._woken.set()

    async def _stalled(self) -> None:
        if now() >= self._runs_until:
            while self._random.random() < self.stall:
                self.rest()
                await edges(self._clock, self._random.choice(SPELLS))
            self._runs_until = now() + self._random.choice(SPELLS)

    def _raise(self) -> None:
        if not self._raised:
            self._raised = True
            self._write_ours(1)


class Sink(Channel):
    async def receive(self) -> list[int]:
        while True:
            if self.stall:
                await self._stalled()
            self._raise()
            await self._edge
            if self._read_theirs():
                return [read() for read in self._read_payload]
            await self._theirs_rises


class Source(Channel):
    _driven: Sequence[int] = ()

    async def send(self, *payload: int) -> None:
        if self.stall:
            await self._stalled()
        for index, value in enumerate(payload):
            if not self._raised or value != self._driven[index]:
                self._write_payload[index](value)
        self._driven = payload
        self._raise()
        await self._edge
        while not self._read_theirs():
            await self._theirs_rises
            await self._edge

    def rest(self) -> None:
        if self._raised:
            super().rest()
            self.babble()

    def babble(self) -> None:
        """A payload means nothing while VALID is low, so it is then noise."""
        if not self._raised:
            for signal in self._payload:
                babble(signal, self._random)
