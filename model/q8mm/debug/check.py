"""Every matrix of a model through the RTL, compared with a reference."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from q8mm.debug.mismatch import explain
from q8mm.device.cut import Work, cut
from q8mm.device.device import Advance, Device
from q8mm.device.failures import keep
from q8mm.device.job import Job, refusal
from q8mm.errors import RtlError
from q8mm.formats import GgufModel, QTensor, TensorInfo, get_format, quantize
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config
from q8mm.simulator.sources import RtlPath


@dataclass(frozen=True)
class LeftOut:
    name: str
    type: str
    reason: str


@dataclass(frozen=True)
class Verdict:
    name: str
    format: str
    shape: tuple[int, int, int]
    """M, N and K."""
    cycles: int = 0
    differing: int = 0
    failure: str | None = None


def choose(model: GgufModel, config: Config, rows: int) -> tuple[list[tuple[str, QTensor]], list[LeftOut]]:
    """The matrices that such a core can take, with each expert as one, and the tensors that it cannot."""
    matrices, left_out = [], []
    for name, info in model.tensors.items():
        if reason := _obstacle(info, config, rows):
            left_out.append(LeftOut(name, info.type, reason))
        else:
            for index in np.ndindex(info.shape[:-2]):
                matrices.append((f"{name}{list(index)}" if index else name, model[name][index]))
    return matrices, left_out


def activations(w: QTensor, rows: int, seed: int | Sequence[int]) -> QTensor:
    """Random rows to meet `w`, with another scale in every block."""
    values = np.random.default_rng(seed).standard_normal((rows, w.shape[1]), np.float32)
    return quantize(values, w.spec.activation)


def check(
    matrices: Sequence[tuple[str, QTensor]],
    device: Device,
    *,
    rows: int,
    seed: int,
    max_failures: int,
    advance: Advance,
    verdicts: dict[int, Verdict],
    rtl: RtlPath = None,
    reference: Reference = GGML,
) -> None:
    """Fill `verdicts` as they come, by index. Once `max_failures` have failed no more are started."""
    failed: list[str] = []

    def judge(index: int) -> None:
        name, w = matrices[index]
        if len(failed) >= max_failures:
            return
        # Seeded by name, so that neither the workers nor the other tensors change a matrix's job.
        job = Job(w, activations(w, rows, (seed, zlib.crc32(name.encode(errors="replace")))))
        verdicts[index] = _verdict(name, job, device, advance, rtl, reference)
        if verdicts[index].failure:
            failed.append(name)

    threads = ThreadPoolExecutor(device.workers, thread_name_prefix="q8mm-check")
    try:
        list(threads.map(judge, range(len(matrices))))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # Closing the device ends those that run.


def _obstacle(info: TensorInfo, config: Config, rows: int) -> str | None:
    if len(info.shape) < 2:
        return "not a matrix"
    if not info.supported:
        return "its blocks span rows" if info.spans_rows else f"q8mm has no {info.type} weights"
    if 0 in info.shape:
        return "empty"
    refused = refusal(config, get_format(info.type).name, (rows, info.shape[-2], info.shape[-1]))
    return refused.reason if refused else None


def _verdict(
    name: str, job: Job, device: Device, advance: Advance, rtl: RtlPath, reference: Reference
) -> Verdict:
    try:
        result = device.run(job.w, job.x, advance=advance)
    except RtlError as fault:
        return Verdict(name, job.w.format, job.shape, failure=str(fault))
    differing, failure = 0, None
    # Part by part, so that what is explained and saved is a job as the core ran it.
    for _, rows, columns in cut(device.config, Work.of(job)):
        part, actual = job.part(rows, columns), result.output[rows, columns]
        differing += len(reference.mismatches(part, actual))
        if differing and failure is None:
            report = f"{explain(part, actual, device.config, reference)}"
            if part.shape != job.shape:
                report = f"in the job that starts at row {rows.start}, column {columns.start}: {report}"
            advice = keep(
                part,
                device.config,
                rtl=rtl,
                shrink=True,
                reference=reference,
                rtl_hash=device.rtl_hash,
                reason=f"{name}: {report}",
            )
            failure = f"{report}\n{advice}"
    return Verdict(name, job.w.format, job.shape, result.cycles, differing, failure)
