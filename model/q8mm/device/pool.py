"""The cores of a device, lent to one thread at a time."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from q8mm.device.driver import Driver


class CorePool:
    """Opens cores as they are needed, up to `size`. It serves one process: a fork needs its own."""

    def __init__(self, open_core: Callable[[], Driver], size: int) -> None:
        self.pid = os.getpid()
        self.requests = ThreadPoolExecutor(size, thread_name_prefix="q8mm")
        self._open_core = open_core
        self._places = threading.Semaphore(size)
        self._idle: list[Driver] = []

    @contextmanager
    def borrow(self) -> Iterator[Driver]:
        with self._places:
            core = None
            with suppress(IndexError):
                core = self._idle.pop()
            core = core or self._open_core()
            try:
                yield core
            finally:
                self._idle.append(core)

    def close(self, *, cancel: bool) -> None:
        self.requests.shutdown(cancel_futures=cancel)
        self._idle.clear()
