"""Keeping BLAS to the calling thread. Its own threads spin, on cores that the simulators need."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit = threading.Lock(), ExitStack()
_users = 0
_controller = cache(ThreadpoolController)


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the first to come sets it and the last to leave lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
