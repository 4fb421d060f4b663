"""Measuring CPU time."""

import time
from collections.abc import Callable

_ROUNDS = 3


def cpu_seconds(work: Callable[[], object], least: float = 0.05) -> float:
    """The CPU time of one call, over all threads: the best of three rounds, each of `least` seconds or more.

    What takes over twenty times that is run once.
    """
    best, calls, rounds = float("inf"), 1, 0
    while rounds < _ROUNDS:
        started = time.process_time()
        for _ in range(calls):
            work()
        spent = time.process_time() - started
        if spent < least:
            calls *= 2
            continue
        best, rounds = min(best, spent / calls), rounds + 1
        if spent > 20 * least:
            break
    return best
