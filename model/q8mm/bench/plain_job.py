"""A script that prints the cycles and CPU seconds of a job: `plain_job.py CONFIG FORMAT M N K`.

It runs on the q8mm of any checkout, so it uses only what every release has.
"""

import sys
import time

import numpy as np

import q8mm


def main(config: str, format: str, m: int, n: int, k: int) -> None:
    rng = np.random.default_rng(0)
    w = q8mm.quantize(rng.standard_normal((n, k), np.float32), format)
    x = q8mm.quantize(rng.standard_normal((m, k), np.float32), w.spec.activation)
    with q8mm.Device(config) as device:
        device.run(w[:1], x[:1])
        started = time.process_time()
        result = device.run(w, x, advance=lambda _: None)
        seconds = time.process_time() - started
    if not np.array_equal(result.output, q8mm.matmul(w, x, backend="cpu")):
        sys.exit(f"error: the RTL of {q8mm.__file__} disagrees with its CPU path")
    print(result.cycles, seconds)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
