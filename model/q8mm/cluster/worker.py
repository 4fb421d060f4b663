"""What runs on a cluster's workers. Each builds the simulator from the RTL that it finds itself."""

import functools
import pickle
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from q8mm.device.builds import Builds
from q8mm.device.driver import Counters, Entry
from q8mm.device.job import Job, Output
from q8mm.device.pool import CorePool
from q8mm.errors import Error
from q8mm.formats.operands import Weights
from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources, read_sources

_MOST_THREADS = 4096  # Dask decides how many run at once.


@dataclass(frozen=True)
class WantedCore:
    """The core that the client means."""

    config: Config
    rtl: str | None
    identity: str

    def admit(self, sources: Sources) -> None:
        """Raise unless this machine's RTL is the client's."""
        if (found := identity(sources.hash)) != self.identity:
            raise Error(
                f"a worker on {socket.gethostname()} is refused: it has {found} (from {sources.root}), "
                f"and the client has {self.identity}"
            )


def identity(rtl_hash: str) -> str:
    """The release counts too, since it brings the driver and the memory's timing."""
    return f"RTL {rtl_hash} under q8mm {version('q8mm')}"


def admit(core: WantedCore) -> None:
    core.admit(read_sources(core.rtl))


def assemble(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))


def run_parts(
    core: WantedCore, parts: Sequence[tuple[Weights, dict[str, Any], bool, tuple[slice, slice]]]
) -> tuple[list[Output], Counters]:
    """Each part is a matmul's weights, its other operands, whether the weights are uploaded, and a place."""
    entries = []
    with _pool(core).borrow() as driver, ExitStack() as kept:
        for w, others, uploaded, where in parts:
            if uploaded:  # The part then lies where a local device has it, and takes the same cycles.
                driver.memory.keep(w.data)
                kept.callback(driver.memory.release, w.data)
            job = Job(w, **others).part(*where)
            entries.append(Entry(job, job.new_output()))
        return [entry.out for entry in entries], driver.execute_many(entries)


@functools.lru_cache(maxsize=8)
def _pool(core: WantedCore) -> CorePool:
    builds = Builds(core.config, core.rtl)
    core.admit(builds.sources)
    return CorePool(builds, _MOST_THREADS, {})
