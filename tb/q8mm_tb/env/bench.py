"""`Bench`, which a test of the whole core is given, and `core_test`, which makes one."""

import functools
import gc
import json
import logging
import os
import warnings
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge

from q8mm.device import regmap
from q8mm.device.descriptor import MATRICES
from q8mm.device.driver import Counters, Descriptor, Driver, JobError, Matrix
from q8mm.device.job import Job, Output
from q8mm.errors import RtlError
from q8mm.formats import FORMATS
from q8mm.formats.blocks import Floats
from q8mm.simulator.config import get_config
from q8mm.simulator.top import CORE_TOP
from q8mm_tb.env import features, functional, scoreboard
from q8mm_tb.env.origin import origin
from q8mm_tb.env.port import BusPort
from q8mm_tb.env.stimulus import IN_PLACE, Place, Traffic, can_run, make_job
from q8mm_tb.env.store import PAGE

MORE_FORMATS = "more_formats"
"""For `needs`: the registers of the second release, which came with stricter rules for the register port."""

_ADDRESS_BITS = 48
_ZONE_BITS = 43  # Each matrix has a zone of its own, with room for a thousand rows at any stride.
_ZONES = 1 << (_ADDRESS_BITS - _ZONE_BITS)


class _PostingDriver(Driver):
    port: BusPort

    def start(self, descriptor: Descriptor) -> None:
        with self.port.posting():
            super().start(descriptor)

    def load_table(self, table: Floats) -> None:
        with self.port.posting():
            super().load_table(table)

    def read_words(self, offsets: Sequence[int]) -> list[int]:
        return self.port.read_registers(offsets)


class Bench:
    """A core, just reset, with its driver. `rng` depends on the run's seed and the test's name alone."""

    def __init__(self, port: BusPort, rng: np.random.Generator) -> None:
        self.port, self.memory, self.rng = port, port.memory, rng
        self._samples = bool(os.environ["Q8MM_TB_COVERAGE"])
        if self._samples:
            self.memory.on_burst = functools.partial(functional.sample_burst, bus_bytes=self.memory.bus_bytes)
            self.memory.on_overtaking = functools.partial(functional.hit, "read_order")
        port.reset()
        self.driver = _PostingDriver(port, get_config())
        self.config = self.driver.config
        scoreboard.note_formats(self.config)
        self.has = {*self.config.features, *self.config.formats}
        self.has |= {MORE_FORMATS} if self.driver.read(regmap.CAPABILITY)[MORE_FORMATS] else set()
        self.parameters: dict[str, int | str] = json.loads(os.environ["Q8MM_TB_PARAMETERS"])
        """Those that the core was built with. A user's core may have none."""
        self._placement: dict[str, Matrix] = {}
        self._y = Matrix(0, 0)
        self.set_traffic(Traffic())

    def needs(self, *any_of: str) -> None:
        """Skip the test on a core that has none of these features or formats."""
        if self.has.isdisjoint(any_of):
            pytest.skip(f"the core lacks {', '.join(any_of)}")

    def can_run(self, job: Job) -> bool:
        return can_run(self.config, job)

    def job(self, m: int, n: int, k: int, format: str = "q8_0", scales: str = "ordinary") -> Job:
        """K is rounded up to whole blocks."""
        return make_job(self.rng, m, n, k + -k % FORMATS[format].block, format, scales)

    def random_page(self, zone: int | None = None) -> int:
        """An address far from all others."""
        zone = int(self.rng.integers(_ZONES)) if zone is None else zone
        return (zone << _ZONE_BITS) + int(self.rng.integers(1 << 32, 5 << (_ZONE_BITS - 3))) // PAGE * PAGE

    @functools.cached_property
    def table(self) -> Floats:
        """One for all of a test's jobs, since loading it is slow."""
        return features.make_table(self.rng)

    def featured(self, job: Job, wanted: Collection[str], floats: str = "ordinary") -> Job:
        """The job with those of these features that the core has. `bias` is `add` with one row."""
        have = [name for name in wanted if {"bias": "add"}.get(name, name) in self.config.features]
        return features.with_features(self.rng, job, have, floats, self.table)

    def set_traffic(self, traffic: Traffic) -> None:
        """Only between jobs."""
        timing = {name: getattr(traffic, name) for name in ("read_latency", "write_latency", "outstanding")}
        self.memory.timing = replace(self.config, **{name: value for name, value in timing.items() if value})
        self.traffic = traffic
        self.memory.id_delays, self.memory.interleave = traffic.id_delays, traffic.interleave
        self.port.shape_traffic(
            traffic.order, dict.fromkeys("rw", 1 - self.config.bandwidth) | dict(traffic.stalls)
        )

    @contextmanager
    def placed(self, job: Job, places: Mapping[str, Place | Matrix]) -> Iterator[tuple[Descriptor, Output]]:
        """As `Driver.placed`, but each matrix named in `places` moves: to a `Matrix`, or a random page."""
        in_y = [name for name in ("sums", "addend") if _lies_in_y(places, name)]
        with self.driver.placed(job, getattr(job, in_y[0]).copy() if in_y else None) as (descriptor, y):
            moved: dict[str, Any] = {}
            for name, zone in zip(MATRICES, self.rng.permutation(_ZONES).tolist(), strict=False):
                matrix, place = getattr(descriptor, name), places.get(name)
                if name in in_y:
                    moved[name] = moved.get("y", descriptor.y)
                elif place and matrix:
                    one_row = not matrix.stride or (name == "w" and "sparse" in descriptor.mode)
                    if isinstance(place, Place):
                        place = Matrix(self.random_page(zone) + place.offset, matrix.stride + place.gap)
                    moved[name] = replace(place, stride=matrix.stride) if one_row else place
                    self.port.move(matrix, moved[name], one_row=one_row)
            self._placement, self._y = moved, moved.get("y", descriptor.y)
            self.port.probe.seen.clear()
            yield replace(descriptor, **moved), y

    def execute(
        self, job: Job, meanwhile: Callable[[], None] | None = None, **places: Place | Matrix
    ) -> tuple[Output, Counters]:
        """Run a job and check the buses and counters, but not the values. `meanwhile` follows the start."""
        before = self.memory.transfers.copy()
        with self.placed(job, places) as (descriptor, y):
            self.driver.start(descriptor)
            if meanwhile:
                meanwhile()
            self.driver.wait(descriptor)
            scoreboard.check_written(self.memory.store)
            counters = self.driver.finish()
        scoreboard.check_counters(counters, self.memory.transfers - before)
        if self._samples:
            functional.sample_job(job, descriptor, self.config, self.traffic, counters)
        return y, counters

    def ending(self, *descriptors: Descriptor) -> str:
        """Wait for what has been started, and name its error status."""
        self.driver.wait(*descriptors)
        try:
            self.driver.finish()
        except JobError as error:
            name = error.name
        else:
            name = "none"
        functional.hit("ending", name)
        return name

    def run_until(self, channel: str, transfers: int) -> None:
        """Let what has been started make this many more transfers. It must not end before."""
        goal = self.memory.transfers[channel] + transfers
        for _ in range(10_000):
            if self.memory.transfers[channel] >= goal:
                return
            assert not self.port.wait(3), "the job ended too soon"
        raise AssertionError(f"hang: the job makes no progress on {channel.upper()}")

    def check(
        self, job: Job, meanwhile: Callable[[], None] | None = None, **places: Place | Matrix
    ) -> Counters:
        """Run a job and compare its output with the reference. A job that fails is saved."""
        with scoreboard.saved_on_failure(
            job, self.memory.timing, self.traffic.settings(), lambda: self._placement
        ):
            y, counters = self.execute(job, meanwhile, **places)
            self.check_output(job, y)
        return counters

    def check_output(self, job: Job, y: Output, where: Matrix | None = None) -> None:
        """Compare the output that was written `where`, or else that of the last job."""
        sources = where or self._y, self.memory, self.port.probe, self.config
        scoreboard.check_output(job, y, self.config, lambda wrong: origin(wrong, *sources))

    def compare(self, job: Job, y: Output, descriptor: Descriptor, where: str) -> None:
        """The same for a job that has run among others."""
        placement = {name: matrix for name in MATRICES if (matrix := getattr(descriptor, name))}
        try:
            with scoreboard.saved_on_failure(
                job, self.memory.timing, self.traffic.settings(), lambda: placement
            ):
                self.check_output(job, y, descriptor.y)
        except RtlError as error:
            raise RtlError(f"{where}, {error}") from None


def _lies_in_y(places: Mapping[str, Place | Matrix], name: str) -> bool:
    place = places.get(name)
    return place is IN_PLACE or (isinstance(place, Matrix) and place == places.get("y"))


def seeded_generator(name: str) -> np.random.Generator:
    """cocotb seeds `random`, and not NumPy."""
    return np.random.default_rng([int(os.environ["COCOTB_RANDOM_SEED"]), zlib.crc32(name.encode())])


def core_test(
    *, needs: Collection[str] = (), **parameters: Sequence[Any]
) -> Callable[[Callable[..., None]], Any]:
    """Makes a cocotb test of `body(bench, **values)`, a plain function, for each combination of values.

    It is skipped on a core that has none of the features or formats that it `needs`.
    """

    def decorate(body: Callable[..., None]) -> Any:
        @functools.wraps(body)
        async def test(dut: Any, **values: Any) -> None:
            if dut._name != CORE_TOP:
                raise ValueError(f"{body.__name__} tests a whole core, and a bare unit needs unit_test")
            # cocotbext-axi logs each transfer, and calls what cocotb 2 deprecates.
            logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
            warnings.filterwarnings("ignore", category=DeprecationWarning, module="cocotbext")
            gc.freeze()  # Or collections would go through all that has been imported.
            rng = seeded_generator(f"{body.__name__}{values}")
            port = BusPort(dut, get_config(), int(rng.integers(1 << 32)))

            def run() -> None:
                bench = Bench(port, rng)
                if needs:
                    bench.needs(*needs)
                body(bench, **values)

            await bridge(run)()
            if path := os.environ.get("Q8MM_TB_COVERAGE"):
                functional.export(path)

        return cocotb.test(cocotb.parametrize(**parameters)(test) if parameters else test)

    return decorate
