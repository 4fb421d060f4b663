"""Four shapes through the dispatch shim, each compared with the reference, or on the CPU with ggml's bits."""

import time

import numpy as np

from q8mm import cpu
from q8mm.commands.output import print_table
from q8mm.debug.mismatch import explain
from q8mm.device.device import Device
from q8mm.device.job import Job
from q8mm.dispatch.router import Options
from q8mm.dispatch.shim import dispatch
from q8mm.errors import RtlError
from q8mm.formats import get_format
from q8mm.formats.samples import random_tensor
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config
from q8mm.simulator.sources import RtlPath
from q8mm.tools.process import usable_cores

SHAPES = ((64, 64, 64), (1, 4096, 4096), (128, 256, 512), (1024, 1024, 1024))
_COLUMNS = ("M×N×K", "route", "reason", "simulated cycles", "utilisation", "wall time", "reference")


def run_shapes(config: Config, rtl: RtlPath, seed: int, reference: Reference) -> None:
    """What the shim keeps on the CPU is then also forced onto the RTL, in a row of its own."""
    rng = np.random.default_rng(seed)
    spec = get_format(config.formats[0] if config.is_unit else "q8_0")
    rows, differences = [], []
    cpu.compile_loops(spec)  # Off the clock, like the simulator's build.
    with Device(config, usable_cores(), rtl=rtl) as device:
        for m, n, k in SHAPES:
            k += -k % spec.block
            job = Job(random_tensor(rng, spec, (n, k)), random_tensor(rng, spec.activation, (m, k)))
            attempts: tuple[Options, ...] = ({"device": device}, {"device": device, "backend": "rtl"})
            for options in attempts:
                started = time.perf_counter()
                outcome = dispatch(job.w, job.x, **options)
                seconds = time.perf_counter() - started
                result, route = outcome.result, outcome.route
                against = reference if result else GGML
                difference = explain(job, outcome.output, device.config, against)
                differences += [f"{m}×{n}×{k}: {difference}"] if difference else []
                agreement = "equal in every bit" if against.tolerance is None else "within the tolerance"
                forced = ("", "rtl (forced)", "for comparison: not the shim's choice")
                rows.append(
                    (
                        *(forced if "backend" in options else (f"{m}×{n}×{k}", route.backend, route.reason)),
                        *((f"{result.cycles:,}", f"{result.utilization:.1%}") if result else ("-", "-")),
                        f"{seconds * 1000:,.1f} ms",
                        "DIFFERS" if difference else agreement,
                    )
                )
                if result:
                    break
        title = f"The dispatch shim on {device.config.name}, RTL {device.rtl_hash}, {device.build} build"
    print()
    print_table(_COLUMNS, rows, title=title, right=_COLUMNS[3:6])
    if differences:
        raise RtlError("\n".join(differences))
