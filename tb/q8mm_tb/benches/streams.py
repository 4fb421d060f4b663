"""Sparse weights at their extremes, and malformed: an error, and no hang or stray access."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from q8mm.device.job import Job
from q8mm.formats.sparse import SparseTensor, compress
from q8mm.simulator.config import LANE_VALUES
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.features import pruned
from q8mm_tb.env.stimulus import QUICK, Place, random_traffic

_HEADER_BYTES, _MOST_RECORD_BYTES, _BITMAPS_AT = 26, 154, 10


def _sparse_job(bench: Bench, n: int, blocks: int, zeros: float) -> Job:
    job = bench.job(1, n, blocks * LANE_VALUES)
    return replace(job, w=compress(pruned(bench.rng, job.dense_w(), zeros)))


def _ending(bench: Bench, job: Job, data: bytes, w_size: int | None = None) -> str:
    """How the job ends with these bytes for its weights. A read beyond them raises."""
    w = SparseTensor(np.frombuffer(data, np.uint8), (len(job.w), job.shape[2]))
    with bench.placed(replace(job, w=w), {"w": Place(4)}) as (descriptor, _):
        bench.driver.start(replace(descriptor, w_size=len(data) if w_size is None else w_size))
        return bench.ending(descriptor)


def _damage(good: bytes) -> Iterator[tuple[str, bytes]]:
    """For one panel of one column of records."""

    def read(at: int, size: int) -> int:
        return int.from_bytes(good[at : at + size], "little")

    def changed(at: int, size: int, value: int) -> bytes:
        return good[:at] + value.to_bytes(size, "little") + good[at + size :]

    first, end = read(0, 4), read(4, 4)
    last = first
    while last + read(last, 2) < end:
        last += read(last, 2)
    yield "an odd start", changed(0, 4, first + 1)
    yield "an odd end", changed(4, 4, end - 1)
    yield "no bytes", changed(0, 4, end)
    yield "a start beyond the end", changed(0, 4, 0xFFFF_FFFE)
    yield "an end beyond the tensor", changed(4, 4, end + 2)
    yield "an end far beyond the tensor", changed(4, 4, end | 1 << 31)
    yield "an end within the last record", changed(4, 4, end - 2)
    yield "a record too few", changed(4, 4, last)
    yield "bytes left over", changed(4, 4, end + 2) + bytes(2)
    yield "a stretch of over a megabyte", changed(4, 4, end + (1 << 21)) + bytes(1 << 21)
    yield "a tensor cut short", good[:-2]
    for name, at in (("first", first), ("last", last)):
        for length in (
            0,
            _HEADER_BYTES - 2,
            read(at, 2) + 1,
            read(at, 2) - 2,
            _MOST_RECORD_BYTES + 2,
            *(read(at, 2) + (1 << bit) for bit in range(8, 16)),
            0xFFFE,
        ):
            yield f"a {name} record of {length} bytes", changed(at, 2, length)
        for bitmap in (0, 0xFFFF_FFFF):
            yield f"a {name} bitmap of {bitmap:#x}", changed(at + _BITMAPS_AT, 4, bitmap)


@core_test(needs=["sparse"])
def shortest_and_longest_records(bench: Bench) -> None:
    """On a wide bus, records with no quants come quicker than they can be expanded."""
    bench.set_traffic(QUICK)
    bench.check(_sparse_job(bench, 64, 2 * bench.config.chunk_blocks, 1), w=Place(4))
    for blocks in (1, 2, 3, 8):
        bench.check(_sparse_job(bench, 5, blocks, 0), w=Place(0xFF4))


@core_test(needs=["sparse"])
def malformed(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    job = _sparse_job(bench, 4, 4, 0.5)
    for name, data in _damage(job.w.tobytes()):
        assert _ending(bench, job, data) == "bad_stream", name
    bench.check(job)


@core_test(needs=["sparse"])
def index_beyond_the_tensor(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    job = _sparse_job(bench, 1, 1, 0.5)
    for size in (0, 3, 4, 7):
        assert _ending(bench, job, job.w.tobytes(), size) == "bad_stream", size
    bench.check(job)


@core_test(needs=["sparse"])
def random_damage(bench: Bench) -> None:
    """Noise in a later pass, with others in flight. On quants or scales alone it is no error."""
    job = _sparse_job(bench, 66, 5, 0.9)
    endings = []
    for _ in range(4):
        bench.set_traffic(random_traffic(bench.rng))
        data, size = bytearray(job.w.tobytes()), int(bench.rng.integers(30, 200))
        at = int(bench.rng.integers(len(data) - size))
        data[at : at + size] = bench.rng.bytes(size)
        endings.append(_ending(bench, job, bytes(data)))
    assert set(endings) <= {"none", "bad_stream"}
    bench.set_traffic(QUICK)
    bench.check(job)
