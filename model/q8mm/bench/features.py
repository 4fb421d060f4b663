"""Suites about the core's optional features: what they save or cost in cycles."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from q8mm.bench.core import VECTOR
from q8mm.bench.measure import cpu_seconds
from q8mm.bench.suite import Benchmark, Row, Table
from q8mm.debug.samples import Shape, random_floats, random_job, spell
from q8mm.device import chain
from q8mm.device.device import Device
from q8mm.device.expression import Expression
from q8mm.device.job import Job
from q8mm.device.result import Result
from q8mm.dispatch.convolution import conv1d, conv2d, quantize_kernel
from q8mm.dispatch.shim import matmul
from q8mm.errors import RtlError
from q8mm.formats import FORMATS, QTensor
from q8mm.formats.sparse import compress
from q8mm.golden import mismatches
from q8mm.golden.fitting import preset, silu

_ZEROS = (0.0, 0.1, 0.3, 0.5, 0.65, 0.8, 0.9, 1.0)
_LAYER = (128, 1536, 576)
_LAYER_FEATURES = ("floats", "rows", "mul", "add", "lookup", "quantize")


def sparse(bench: Benchmark) -> Iterator[Table]:
    """compressed against dense weights, over their share of zeros, at M = 1 and M = 128"""
    if "sparse" not in bench.device.config.features:
        yield Table("Sparse weights", [], f"{bench.device.config.name} lacks the feature sparse.")
        return
    for shape in bench.shapes([VECTOR, _LAYER]):
        rows = [_sparse_row(bench, shape, zeros) for zeros in _ZEROS]
        note = "Zeros lie at random places. The speed-up is in cycles, over the dense matrix."
        yield Table(f"Sparse weights: {spell(shape)}", rows, note, ("speedup", "byte_ratio"))
    yield _host_times(bench)


def _sparse_row(bench: Benchmark, shape: Shape, zeros: float) -> Row:
    job = random_job(shape, "q8_0", zeros)
    cycles = bench.checked(job, bench.device.run(job.w, job.x)).cycles
    return {
        "what": f"{zeros:.0%} zeros",
        "cycles": cycles,
        "speedup": bench.run(shape, "q8_0").cycles / cycles,
        "byte_ratio": job.dense_w().nbytes / job.w.nbytes,
    }


def _host_times(bench: Benchmark) -> Table:
    job = random_job(bench.fit(VECTOR), "q8_0", 0.5)
    dense = job.dense_w()
    calls: dict[str, Callable[[], object]] = {
        "q8mm.compress": partial(compress, dense),
        "Device.run, dense": partial(bench.device.run, dense, job.x),
        "Device.run, sparse": partial(bench.device.run, job.w, job.x),
        "the CPU path, dense": partial(matmul, dense, job.x, backend="cpu"),
        "the CPU path, sparse": partial(matmul, job.w, job.x, backend="cpu"),
        "the CPU path, sparse, first use": lambda: matmul(replace(job.w), job.x, backend="cpu"),
    }
    rows: list[Row] = [{"what": what, "cpu_us": cpu_seconds(call) * 1e6} for what, call in calls.items()]
    return Table(f"The host's time at 50% zeros: {spell(job.shape)}", rows)


def fused(bench: Benchmark) -> Iterator[Table]:
    """cycles of stages, continued sums and convolution"""
    yield _stages(bench)
    yield _convolutions(bench)


def _stages(bench: Benchmark) -> Table:
    m, n, k = bench.fit(_LAYER)
    bare = random_job((m, n - n % FORMATS["q8_0"].block, k), bench.format)
    matrix = random_floats(*bare.shape[:2])
    table = preset(silu)
    jobs = {
        "the bare matmul": bare,
        "bias": replace(bare, addend=matrix[:1]),
        "residual": replace(bare, addend=matrix),
        "ReLU": replace(bare, relu=True),
        "SiLU": replace(bare, table=table),
        "quantise": replace(bare, quantize=True),
        "bias, SiLU, quantise": replace(bare, addend=matrix[:1], table=table, quantize=True),
        "continued sums": replace(bare, sums=matrix),
    }
    features = set(bench.device.config.features)
    cycles = {what: _cycles(bench, job) for what, job in jobs.items() if features >= set(job.features)}
    least = cycles["the bare matmul"]
    rows: list[Row] = [
        {"what": what, "cycles": each, "to_bare": each / least} for what, each in cycles.items()
    ]
    return Table(f"Stages: {spell(bare.shape)}", rows, "Only those that the core has.", ("to_bare",))


def _cycles(bench: Benchmark, job: Job) -> int:
    expression = bench.device.matmul(job.w, job.x, sums=job.sums)
    if job.addend is not None:
        expression = expression.add(job.addend)
    if job.relu:
        expression = expression.relu()
    if job.table is not None:
        expression = expression.lookup(job.table)
    result = (expression.quantize() if job.quantize else expression).run()
    output = result.output.data if isinstance(result.output, QTensor) else result.output
    return bench.checked(job, replace(result, output=output)).cycles


def layers(bench: Benchmark) -> Iterator[Table]:
    """a whole feed-forward block of SmolLM2 on the device, against its three bare matmuls"""
    title, device = "Norm, gate, up, SiLU, product, down and residual", bench.device
    if lacking := [name for name in _LAYER_FEATURES if name not in device.config.features]:
        yield Table(title, [], f"{device.config.name} lacks the feature {lacking[0]}.")
        return
    if bench.reference.tolerance is not None:
        yield Table(title, [], "Not measured: a tolerance cannot follow a result from job to job.")
        return
    tokens, wide, narrow = bench.fit(_LAYER)
    wide = bench.fit((1, 1, wide))[2]
    rows: list[Row] = []
    for m in (tokens, 1):
        up, down = (random_job(shape, bench.format) for shape in ((m, wide, narrow), (m, narrow, wide)))
        gate = random_job((0, wide, narrow), bench.format).w
        # The gain is small, since these weights are large and no value may overflow a Q8_0 block.
        x, gain = random_floats(m, narrow), random_floats(narrow) / 100
        h = device.array(x).rms_norm(1e-5).mul(gain)
        block = device.matmul(down.w, device.matmul(gate, h).silu().mul(device.matmul(up.w, h))).add(x)
        result = block.run()
        expected = chain.on_cpu(block, bench.reference.expected)
        if wrong := len(mismatches(result.output, np.asarray(expected))):
            raise RtlError(f"RTL {device.rtl_hash} gives a wrong result: {wrong} outputs of a layer differ")
        alone = 2 * bench.run(up.shape).cycles + bench.run(down.shape).cycles
        queued = device.run_many([(gate, up.x), (up.w, up.x), (down.w, down.x)]).cycles
        rows.append(
            {
                "shape": spell(up.shape),
                "cycles": result.cycles,
                "to_bare": result.cycles / alone,
                "to_queued": result.cycles / queued,
            }
        )
    note = "The bare matmuls take quantised activations, and run one by one or in one queue."
    yield Table(title, rows, note, ("to_bare", "to_queued"))


class _CheckingDevice(Device):
    """Checks and counts the jobs that a convolution makes."""

    def __init__(self, bench: Benchmark) -> None:
        super().__init__(bench.device.config, rtl=bench.rtl)
        self._bench, self.cycles = bench, 0

    def evaluate(self, expression: Expression[Any], **options: Any) -> Result:
        result = super().evaluate(expression, **options)
        job = chain.only_job(expression)
        self._bench.checked(job, replace(result, output=result.output.reshape(job.shape[:2])))
        self.cycles += result.cycles
        return result


def _convolutions(bench: Benchmark) -> Table:
    cases = {
        "whisper-tiny's first": (conv1d, (384, 80, 3), (80, 3000), 1),
        "whisper-tiny's second": (conv1d, (384, 384, 3), (384, 3000), 2),
        "7×7 on an image": (conv2d, (64, 3, 7, 7), (3, 224, 224), 2),
        "3×3 on 64 channels": (conv2d, (64, 64, 3, 3), (64, 56, 56), 1),
    }
    rows: list[Row] = []
    with _CheckingDevice(bench) as device:
        for what, (convolve, w_shape, x_shape, stride) in cases.items():
            shapes = w_shape, x_shape
            w, x = (random_floats(*(min(size, bench.max_size or size) for size in each)) for each in shapes)
            kernel, device.cycles = quantize_kernel(w, bench.format), 0
            y = convolve(kernel, x, stride=stride, padding=w.shape[-1] // 2, backend="rtl", device=device)
            utilization = y.size * w[0].size / (device.cycles * device.config.peak_macs)
            shape = spell((y[0].size, len(w), w[0].size))
            rows.append({"what": what, "shape": shape, "cycles": device.cycles, "utilization": utilization})
    note = "The zeros that fill K up to whole blocks do not count as work."
    return Table("Convolutions", rows, note, ("utilization",))
