"""Addresses, strides, sizes and offsets around each power of two that their fields hold.

`env/extents.py` makes the values. Whole jobs of the largest sizes would take minutes here, so `largest.py`
runs those on the fast simulator.
"""

from dataclasses import replace
from itertools import cycle

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from q8mm.device.descriptor import MATRICES, Descriptor
from q8mm.device.driver import Matrix
from q8mm.device.job import Job
from q8mm.formats import QTensor
from q8mm.formats.sparse import PANEL_ROWS
from q8mm.simulator.config import LANE_VALUES
from q8mm_tb.env import functional
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.extents import (
    ADDRESS_POWERS,
    REAL_K,
    SIZE_POWERS,
    STRIDE_POWERS,
    boundaries,
    crossing,
    extents,
    kinds_of_job,
    like_dense,
    like_zero,
    widest,
    with_every_matrix,
)
from q8mm_tb.env.queued import Queued, check_queue, placed_queue
from q8mm_tb.env.stimulus import QUICK, Traffic
from q8mm_tb.env.store import Region

_TOP_POWERS = (47, 46, 46, 45, 45, 45)  # The highest that six matrices can cross at once.
_TOP_STRIDES = (widest, like_dense(STRIDE_POWERS[-1]), like_zero(STRIDE_POWERS[-1]))
_WHOLE_POWERS = {"m": 8, "n": 10, "k": 16}
"""Up to these, a job of each size runs to its end."""


def _check_at_the_top(bench: Bench, job: Job, turn: int) -> None:
    """A carry into the top bits passes through all others, and an alias in the top bit agrees in all."""
    powers = dict(zip(MATRICES, np.roll(_TOP_POWERS, turn).tolist(), strict=True))
    bench.check(job, None, **crossing(bench.rng, job, powers, _TOP_STRIDES[turn % len(_TOP_STRIDES)]))


@core_test()
def each_power(bench: Bench) -> None:
    """Every matrix crosses each power of an address, and has each power of a stride in both aliases."""
    bench.set_traffic(QUICK)
    strides = [alias(power) for alias in (like_dense, like_zero) for power in STRIDE_POWERS]
    for turn, (stride, format) in enumerate(zip(strides, cycle(bench.config.formats))):
        job = with_every_matrix(bench.rng, bench.config, bench.job(2, 2, 1, format))
        powers = {name: ADDRESS_POWERS[(turn + at) % len(ADDRESS_POWERS)] for at, name in enumerate(MATRICES)}
        bench.check(job, None, **crossing(bench.rng, job, powers, stride))


@core_test(axis=["m", "n", "k"])
def each_step_carries(bench: Bench, axis: str) -> None:
    """In every kind of job, with several tiles or chunks along one axis."""
    bench.set_traffic(QUICK)
    config, first = bench.config, int(bench.rng.integers(len(MATRICES)))
    m, n, k = {
        "m": (config.tile_m + 1, 2, LANE_VALUES),
        "n": (2, max(2 * config.tile_n, 256) + 1, LANE_VALUES),
        "k": (2, 2, (4 * config.chunk_blocks + 1) * LANE_VALUES),
    }[axis]
    for turn, job in enumerate(filter(bench.can_run, kinds_of_job(bench.rng, config, m, n, k)), first):
        # A stream goes row by row and has no K, and a quantised row is long.
        if axis == "n" or not (job.stream or job.quantize):
            for again in range(len(_TOP_STRIDES)):
                _check_at_the_top(bench, job, turn + again)


@core_test()
def every_format_at_the_top(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    for at, format in enumerate(bench.config.formats):
        for turn, n in enumerate((PANEL_ROWS + 1, 2, 2)):  # The widest stride also steps to a second panel.
            _check_at_the_top(bench, bench.job(2, n, 1, format), len(_TOP_STRIDES) * at + turn)


@core_test()
def real_lengths(bench: Bench) -> None:
    """Every format has the longest K with one activation row, and another with more than the array's."""
    bench.set_traffic(QUICK)
    config, first = bench.config, int(bench.rng.integers(len(REAL_K)))
    for turn, format in enumerate(config.formats, first):
        _check_at_the_top(bench, bench.job(1, 1, REAL_K[-1], format), turn)
        bench.check(bench.job(config.cols + 1, 2, REAL_K[turn % (len(REAL_K) - 1)], format))
    bench.check(bench.featured(bench.job(1, 2, REAL_K[-1]), ["sparse", "sums", "add"]))
    # These are also the rows that a model's norms and quantisers take.
    for job in kinds_of_job(bench.rng, config, 1, REAL_K[-2], 0):
        if (job.reduce or job.y_format == "q8_K") and bench.can_run(job):
            bench.check(job)


@core_test()
def addresses_that_agree(bench: Bench) -> None:
    """With 0 and with each other, in their low bits. One matrix lies at 0, or ends with the address space."""
    bench.set_traffic(QUICK)
    job = with_every_matrix(bench.rng, bench.config, bench.job(2, 3, 64))
    sizes = extents(job)
    for power, (turn, name) in zip(cycle((32, 45)), enumerate(sizes)):
        places = {
            other: Matrix((at - turn) % len(sizes) << power, extent.row_bytes)
            for at, (other, extent) in enumerate(sizes.items())
        }
        bench.check(job, None, **places)
        last = (1 << ADDRESS_POWERS.stop) - sizes[name].rows * sizes[name].row_bytes
        bench.check(job, None, **{name: Matrix(last, sizes[name].row_bytes)})


@core_test(needs=["sparse"])
def far_records(bench: Bench) -> None:
    """The records lie as far from the index as the last ones of a large tensor do, across each power."""
    bench.set_traffic(QUICK)
    job = bench.featured(bench.job(1, 2, 5 * LANE_VALUES), ["sparse"])
    first = int(job.w.data[:4].view("<u4")[0])
    index, records = job.w.data[:first].view("<u4"), job.w.data[None, first:]
    for offset in (*((1 << power) - 2 for power in STRIDE_POWERS[10:]), (1 << 32) - 2 - records.size):
        data = np.full_like(job.w.data, 0xFF)
        data[:first].view("<u4")[:] = np.where(index, index + np.uint32(offset - first), 0)
        moved = replace(job, w=replace(job.w, data=data))
        with bench.placed(moved, {"w": Matrix((1 << ADDRESS_POWERS[-1]) - 4, 0)}) as (descriptor, y):
            far = Region(records, descriptor.w.address + offset, records.size, writable=False)
            bench.memory.store.map(far)
            bench.driver.start(replace(descriptor, w_size=offset + records.size))
            assert bench.ending(descriptor) == "none", f"records at offset {offset:#x}"
            bench.memory.store.unmap(far)
        bench.compare(job, y, descriptor, f"with records at offset {offset:#x}")
        functional.hit("sparse_offset", functional.power_of(offset + 2))


@core_test(axis=["m", "n", "k"])
def sizes(bench: Bench, axis: str) -> None:
    """In turn a power of two, which agrees with 0, and one more than a power, which agrees with 1."""
    bench.set_traffic(QUICK)
    step = LANE_VALUES if axis == "k" else 1
    for power in SIZE_POWERS[step.bit_length() - 1 :]:
        size = (1 << power) + step * (power % 2 or power == _WHOLE_POWERS[axis])
        m, n, k = ({"m": 1, "n": 1, "k": LANE_VALUES} | {axis: size}).values()
        if power <= _WHOLE_POWERS[axis]:
            bench.check(bench.featured(bench.job(m, n, k), ["relu"] * (power % 3 == 1)))
        else:
            _check_the_start(bench, m, n, k, "r" if axis == "k" else "w")


@core_test()
def many_rows_are_not_few(bench: Bench) -> None:
    """A job with few rows may take longer chunks. This one's M agrees with 1 in its low bits."""
    bench.set_traffic(QUICK)
    _check_the_start(bench, (1 << 16) + 1, 1, (2 * bench.config.chunk_blocks + 1) * LANE_VALUES, "w", step=1)


def _check_the_start(bench: Bench, m: int, n: int, k: int, channel: str, step: int = 0) -> None:
    """The job must outlast one with only the low bits of its size, and what it writes by then must be right.

    All rows of w are the same bytes. Each of x starts `step` blocks after the one before.
    """
    w, x = bench.job(1, 1, k).dense_w(), bench.job(1, 0, k + m * step * LANE_VALUES).x
    stride, y = step * x.spec.block_bytes, np.zeros((m, n), np.float32)
    place = bench.driver.memory.placed
    with place(w.data) as w_at, place(x.data) as x_at, place(y, writable=True) as y_at:
        inputs = Matrix(w_at.address, 0), Matrix(x_at.address, stride)
        descriptor = Descriptor(m, n, k, w.spec.ggml_type, *inputs, y_at)
        bench.driver.start(descriptor)
        bench.run_until(channel, 16)
        bench.driver.abort()
        assert bench.ending(descriptor) == "aborted", f"{m}×{n}×{k} ended too soon"
    rows, columns = (np.flatnonzero(y.any(axis=axis)) for axis in (1, 0))
    x_rows = sliding_window_view(x.data[0], x.spec.row_bytes(k))[rows * stride]
    written = Job(QTensor(w.spec, w.data.repeat(len(columns), 0)), QTensor(x.spec, x_rows))
    bench.compare(written, y[np.ix_(rows, columns)], descriptor, f"the start of {m}×{n}×{k}")
    functional.sample_sizes(m, n, k)


@core_test(needs=["queue"])
def queue_addresses(bench: Bench) -> None:
    """The first descriptor's read crosses each power, and so does the step to the next."""
    bench.set_traffic(QUICK)
    items = [Queued(bench.job(1, 1, 0)), Queued(bench.job(1, 2, 0))]
    for power in ADDRESS_POWERS:
        check_queue(bench, items, boundaries(bench.rng, {"queue": power})["queue"] - 4)
    check_queue(bench, items, 0)


@core_test(needs=["queue"])
def queue_lengths(bench: Bench) -> None:
    """A queue of each length outlasts one of the length's low bits: it reaches its bad third descriptor."""
    bench.set_traffic(QUICK)
    items = [Queued(bench.job(0, 0, 0), changes={"after": 1 << 31} if at > 1 else {}) for at in range(8)]
    for power in SIZE_POWERS[2:]:
        with placed_queue(bench, items) as queue:
            queue.start((1 << power) + power % 2)
            assert queue.ending() == ("bad_descriptor", 2), f"a queue of about 2^{power} jobs"
        functional.hit("queue_length", functional.power_of(1 << power))


@core_test(needs=["queue"])
def waits_across_each_power(bench: Bench) -> None:
    """Job 2^p adds what the job before it wrote, late. Empty jobs lie between."""
    bench.needs("add")
    bench.set_traffic(Traffic(read_latency=1, write_latency=60))
    items, nothing = list[Queued](), Queued(bench.job(0, 0, 0))
    for power in range(1, 9):
        first = bench.job(1, 2, 32)
        second = Queued(replace(bench.job(1, 2, 32), addend=first.expected()), reads={"addend": 2**power - 1})
        items += [*[nothing] * (2**power - 1 - len(items)), Queued(first), second]
    check_queue(bench, items)
