"""A script that times a job: `plain_job.py CONFIG FORMAT M N K`.

It prints the cycles, the CPU seconds of the simulator and of the CPU path, and the simulator's build.

It runs on the q8mm of any checkout, so it uses only what every release has.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import q8mm


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def main(config: str, format: str, m: int, n: int, k: int) -> None:
    rng = np.random.default_rng(0)
    w = q8mm.quantize(rng.standard_normal((n, k), np.float32), format)
    x = q8mm.quantize(rng.standard_normal((m, k), np.float32), w.spec.activation)
    with q8mm.Device(config) as device:
        device.run(w[:1], x[:1])
        result, seconds = timed(lambda: device.run(w, x, advance=lambda _: None))
    q8mm.matmul(w, x, backend="cpu")  # It compiles its loops.
    expected, cpu_seconds = timed(lambda: q8mm.matmul(w, x, backend="cpu"))
    if not np.array_equal(result.output, expected):
        sys.exit(f"error: the RTL of {q8mm.__file__} disagrees with its CPU path")
    print(result.cycles, seconds, cpu_seconds, getattr(device, "build", "plain"))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
