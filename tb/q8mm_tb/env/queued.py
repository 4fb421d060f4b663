"""Queues of jobs on a `Bench`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.device.descriptor import Descriptor, pack
from q8mm.device.driver import Counters
from q8mm.device.job import Job
from q8mm_tb.env import functional, scoreboard
from q8mm_tb.env.bench import Bench
from q8mm_tb.env.stimulus import Place


@dataclass(frozen=True)
class Queued:
    job: Job
    places: Mapping[str, Place] = field(default_factory=dict)
    reads: Mapping[str, int] = field(default_factory=dict)
    """The matrices that are the output of an earlier job, with its index. `job` holds the right values."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To the fields of its descriptor."""


@dataclass
class PlacedQueue:
    bench: Bench
    descriptors: list[Descriptor]
    words: NDArray[np.uint32]
    """A row for each descriptor. They can be changed until the start."""
    address: int
    done: int = 0
    """How many jobs the core has vouched for."""
    _attached: ExitStack = field(default_factory=ExitStack)

    def start(self, count: int | None = None) -> None:
        """With `count`, the core is told of that many descriptors."""
        first = self._attached.enter_context(self.bench.driver.memory.placed(self.words))
        self.bench.port.move(first, replace(first, address=self.address), one_row=False)
        self.bench.driver.start_queue(self.address, len(self.descriptors) if count is None else count)

    def ending(self) -> tuple[str, int]:
        """Wait for the interrupt. The error status, and `jobs_done`."""
        name = self.bench.ending(*self.descriptors)
        self.done = self.bench.driver.jobs_done()
        functional.hit("queue_ending", name)
        return name, self.done


@contextmanager
def placed_queue(bench: Bench, items: Sequence[Queued], address: int | None = None) -> Iterator[PlacedQueue]:
    """With the descriptors at `address`, or anywhere. In the end, each job that is `done` must be right."""
    descriptors: list[Descriptor] = []
    outputs = []
    with ExitStack() as attached:
        for item in items:
            descriptor, y = attached.enter_context(bench.placed(item.job, item.places))
            earlier: dict[str, Any] = {name: descriptors[index].y for name, index in item.reads.items()}
            after = max(item.reads.values(), default=-1) + 1
            descriptors.append(replace(descriptor, **{"after": after, **earlier, **item.changes}))
            outputs.append(y)
        address = bench.random_page() if address is None else address
        queue = PlacedQueue(bench, descriptors, pack(descriptors), address, 0, attached)
        yield queue
    for index, (item, y) in enumerate(zip(items[: queue.done], outputs, strict=False)):
        bench.compare(item.job, y, descriptors[index], f"job {index} of a queue of {len(items)}")


def check_queue(bench: Bench, items: Sequence[Queued], address: int | None = None) -> Counters:
    """Run a queue that must end well, with the checks of `Bench.check`."""
    before = bench.memory.transfers.copy()
    with placed_queue(bench, items, address) as queue:
        queue.start()
        ending = queue.ending()
        assert ending == ("none", len(items))
        scoreboard.check_written(bench.memory.store)
    counters = bench.driver.counters()
    scoreboard.check_counters(counters, bench.memory.transfers - before)
    functional.sample_queue(queue.descriptors, queue.address, bench.config)
    return counters
