"""Keeps BLAS on one thread. Over products only 32 deep, its other threads would mostly spin."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np

# The limit is the whole process's, so the first thread in sets it and the last one out lifts it.
_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController  # slow, and small matmuls have no use for it

    return ThreadpoolController().select(user_api="blas")


@cache
def _touch_buffers() -> None:
    """OpenBLAS prefetches past its packed panels, which costs it a fifth while those pages are unmapped."""
    operand = np.ones((640, 64), np.float32)
    np.matmul(operand, operand.copy().T)


@contextmanager
def single_threaded() -> Iterator[None]:
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_libraries().limit(limits=1))
            _touch_buffers()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
