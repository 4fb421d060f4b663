"""What only a fresh process can measure. `overheads` runs this module and reads its last line."""

import json
import os
import re
import shutil
import sys
import time
import uuid
from contextlib import nullcontext
from pathlib import Path

from q8mm.debug.samples import checked, random_floats, random_job
from q8mm.device.device import Device
from q8mm.device.job import Job
from q8mm.dispatch.shim import dispatch
from q8mm.errors import Error
from q8mm.formats import quantize
from q8mm.reference import Reference
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources
from q8mm.tools.process import usable_cores

_Figures = dict[str, float | None]


def _spent(started: float) -> _Figures:
    return {"wall_seconds": time.time() - started, "cpu_seconds": sum(os.times()[:4])}


def _peak_mb() -> float | None:
    """Only Linux tells it. `getrusage` will not do: its peak starts at that of the parent."""
    status = Path("/proc/self/status")
    found = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else None


def _run(started: float, config: str, rtl: str, backend: str, *job: str) -> _Figures:
    format, arithmetic, tolerance, *sizes = job
    m, n, k = map(int, sizes)
    w, x = random_job((0, n, k), format).w, random_floats(m, k)
    with Device(config, usable_cores(), rtl=rtl) if backend == "rtl" else nullcontext() as device:
        outcome = dispatch(w, x, backend=backend, device=device)
    found = _spent(started)
    found |= {"peak_mb": _peak_mb(), "data_mb": (w.nbytes + x.nbytes + outcome.output.nbytes) / 1e6}
    if outcome.result:
        reference = Reference(arithmetic, json.loads(tolerance))
        checked(Job(w, quantize(x, w.spec.activation)), outcome.result, reference)
    return found


def _build(started: float, config: str, rtl: str) -> _Figures:
    os.environ["CCACHE_DISABLE"] = "1"
    # A macro that nothing reads gives the build a cache entry of its own.
    unique = [f"-DQ8MM_COLD_{uuid.uuid4().hex}"]
    entry = build_library(get_config(config), read_sources(rtl), cflags=unique).parent
    found = _spent(started)
    for beside in entry.parent.glob(f"{entry.name}.*"):
        beside.unlink()
    shutil.rmtree(entry)
    return found


def _main() -> None:
    started, config, rtl, task, *job = sys.argv[1:]
    if task == "build":
        print(json.dumps(_build(float(started), config, rtl)))
    else:
        print(json.dumps(_run(float(started), config, rtl, task, *job)))


if __name__ == "__main__":
    try:
        _main()
    except (Error, ValueError, OSError) as error:
        sys.exit(f"error: {error}")
