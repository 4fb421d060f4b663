"""The cores of a device, lent to one thread at a time."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from q8mm.device.builds import Builds
from q8mm.device.unit import AnyDriver

Uploads = dict[int, NDArray[np.uint8]]


@dataclass
class _Held:
    driver: AnyDriver
    build: str | None
    uploads: Uploads = field(default_factory=dict)

    def hold(self, uploads: Mapping[int, NDArray[np.uint8]]) -> None:
        for key in self.uploads.keys() - uploads.keys():
            self.driver.memory.release(self.uploads.pop(key))
        for key in uploads.keys() - self.uploads.keys():
            self.driver.memory.keep(uploads[key])
            self.uploads[key] = uploads[key]


class CorePool:
    """Opens cores as they are needed, up to `size`. It serves one process: a fork needs its own.

    A core that is lent holds what `uploads` has at that moment. If they come from `Builds`, the cores of
    a plain build make way for those of the guided one.
    """

    def __init__(self, source: Builds | Callable[[], AnyDriver], size: int, uploads: Uploads) -> None:
        self.pid = os.getpid()
        self.requests = ThreadPoolExecutor(size, thread_name_prefix="q8mm")
        self._builds = source if isinstance(source, Builds) else None
        self._open_core = source.open_core if isinstance(source, Builds) else source
        self._uploads = uploads
        self._places = threading.Semaphore(size)
        self._idle: list[_Held] = []

    @contextmanager
    def borrow(self) -> Iterator[AnyDriver]:
        with self._places, self._builds.simulating() if self._builds else nullcontext():
            core, build = None, self._builds.kind if self._builds else None
            with suppress(IndexError):
                core = self._idle.pop()
            if not core or core.build != build:
                core = _Held(self._open_core(), build)
            try:
                core.hold(self._uploads.copy())
                yield core.driver
            finally:
                self._idle.append(core)

    def close(self, *, cancel: bool) -> None:
        self.requests.shutdown(cancel_futures=cancel)
        while self._idle:
            self._idle.pop().hold({})
