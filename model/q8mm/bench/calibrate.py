"""Measuring what the adaptive policy needs, on this CPU and on one core."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from q8mm import cpu
from q8mm.bench.measure import cpu_seconds
from q8mm.debug.samples import checked, random_floats, random_job
from q8mm.device.device import Device
from q8mm.dispatch.adaptive import Adaptive, Costs, Grid, Hardware
from q8mm.formats import get_format, quantize
from q8mm.tools.progress import progress

AXES = ((1, 8, 32, 128), (8, 64, 512), (32, 256, 2048))
"""The values of M, N and K. At the largest, both costs have come close to growing in proportion."""

_LEAST_SECONDS = 0.005


def calibrate(device: Device, hardware: Hardware, axes: Sequence[Sequence[int]] = AXES) -> Adaptive:
    """The adaptive policy for every format that the core has. `save` keeps it."""
    ms, ns, any_ks = map(tuple, axes)
    formats = device.config.formats
    costs = {}
    cpu.compile_loops(*formats)
    with progress("calibrating", len(formats) * len(ms) * len(ns) * len(any_ks)) as advance:
        for format in formats:
            spec = get_format(format)
            ks = tuple(dict.fromkeys(k + -k % spec.block for k in any_ks))
            seconds, cycles = [], []
            for shape in product(ms, ns, ks):
                job = random_job(shape, format)
                cycles.append(checked(job, device.run(job.w, job.x)).cycles)
                seconds.append(cpu_seconds(job.run_on_cpu, _LEAST_SECONDS))
                advance(len(any_ks) / len(ks))
            quantizing = [
                cpu_seconds(partial(quantize, random_floats(m, k), spec.activation), _LEAST_SECONDS)
                for m, k in product(ms, ks)
            ]
            costs[format] = Costs(
                cpu_seconds=Grid((ms, ns, ks), tuple(seconds)),
                quantize_seconds=Grid((ms, ks), tuple(quantizing)),
                cycles=Grid((ms, ns, ks), tuple(cycles)),
            )
    return Adaptive(device.config.name, device.rtl_hash, hardware, costs)
