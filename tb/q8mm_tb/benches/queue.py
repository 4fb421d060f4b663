"""Jobs that overlap: in any mix, waiting for each other, and with a fault in one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from q8mm.device import regmap
from q8mm.device.driver import Matrix
from q8mm.device.job import MAX_SIZE
from q8mm.formats import FORMATS, QTensor
from q8mm.formats.samples import SCALES
from q8mm.simulator.config import LANE_VALUES, MODES
from q8mm_tb.env.bench import MORE_FORMATS, Bench, core_test
from q8mm_tb.env.features import NO_TABLE
from q8mm_tb.env.port import MEMORY_CHANNELS
from q8mm_tb.env.queued import Queued, check_queue, placed_queue
from q8mm_tb.env.stimulus import QUICK, Place, Traffic, pick, random_places, random_shape, random_traffic
from q8mm_tb.env.store import PAGE

_QUEUE = ["queue"]
_STALLED = Traffic(dict.fromkeys(MEMORY_CHANNELS, 0.3), read_latency=10, write_latency=30)
_DESCRIPTOR_BYTES = 4 * len(regmap.DESCRIPTOR)


def _small(bench: Bench, count: int, features: Sequence[str] = ()) -> list[Queued]:
    """So short that several are under way at once."""
    n = 32 if features else 5
    return [Queued(bench.featured(bench.job(1 + index % 3, n, 64), features)) for index in range(count)]


def _recovers(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    bench.check(bench.job(2, 3, 64))
    check_queue(bench, _small(bench, 2))


@core_test(needs=_QUEUE, case=range(4))
def mixed_jobs(bench: Bench, case: int) -> None:
    """Any shapes, formats, features, places and traffic, with the descriptors at any word."""
    rng, items = bench.rng, []
    bench.set_traffic(random_traffic(rng))
    for _ in range(8):
        wanted = [name for name in (*(NO_TABLE if case else MODES), "bias") if rng.random() < 0.3]
        format = "q8_0" if "sparse" in wanted else pick(rng, bench.config.formats)
        m, n, k = random_shape(rng, bench.config, pick(rng, (100, 100, 400)), format)
        if "quantize" in wanted:
            m, n = min(m, 6), -(-n // 32) * 32
        job = bench.featured(bench.job(m, n, k * (rng.random() < 0.9), format, pick(rng, SCALES)), wanted)
        items.append(Queued(job, random_places(rng, job)))
    check_queue(bench, items, bench.random_page() - 4 * int(rng.integers(256)))


@core_test(needs=_QUEUE)
def every_format_follows_every_kind(bench: Bench) -> None:
    """Each job finds the loader, the buffers and the lanes busy with another format."""
    bench.set_traffic(QUICK)
    formats = bench.config.formats
    # Those with the same activations take the same path, so one of each stands for them.
    kinds = {FORMATS[name].activation.name: name for name in formats}.values()
    order = [name for format in formats for kind in kinds for name in (kind, format)]
    check_queue(bench, [Queued(bench.job(1 + at % 2, 3, 32, name)) for at, name in enumerate(order)])


@core_test(needs=_QUEUE)
def long_rows_come_and_go(bench: Bench) -> None:
    """Their passes take the buffers' slots in pairs, after jobs that have taken an odd or an even number."""
    rng, chunk = bench.rng, bench.config.chunk_blocks * LANE_VALUES
    bench.set_traffic(QUICK)
    shapes = [(1, 2, 2 * chunk + 1), (1, 3, 32), (1, 17, chunk + 1), (bench.config.cols + 1, 2, chunk + 1)]
    shapes += [(1, 1, 5 * chunk), (1, 1, 0)]
    order = rng.permutation([*range(len(shapes))] * 3)
    formats = "q8_0", *bench.config.formats
    check_queue(bench, [Queued(bench.job(*shapes[at], pick(rng, formats))) for at in order])


@core_test(needs=_QUEUE)
def features_come_and_go(bench: Bench) -> None:
    """With results held back, so that each job's stages are still at work when the next arrives."""
    for traffic in (QUICK, replace(QUICK, stalls={"w": 0.8})):
        bench.set_traffic(traffic)
        mixes = [mix for name in (*NO_TABLE, "bias") for mix in ([name], [name], [])] + [list(NO_TABLE)] * 2
        check_queue(bench, [Queued(bench.featured(bench.job(2, 32, 32), mix)) for mix in mixes])


@core_test(needs=_QUEUE, feature=["plain", "sparse", "add"])
def more_jobs_than_can_be_under_way(bench: Bench, feature: str) -> None:
    """Results hardly leave, so each queue of passes fills, and every place for a job is taken."""
    bench.set_traffic(replace(QUICK, stalls={"aw": 0.95}))
    jobs = [bench.featured(bench.job(2, n, 32), [feature]) for n in (*[1] * 10, 12 * 32)]
    check_queue(bench, [Queued(job) for job in jobs])


@core_test(needs=_QUEUE)
def passes_with_no_loads_pile_up(bench: Bench) -> None:
    """Those of a job with a K of 0, behind a job whose loads are late."""
    bench.set_traffic(Traffic(read_latency=2, write_latency=2, id_delays=(300, 0, 0, 0)))
    long = bench.job(bench.config.cols + 1, 1, 8 * bench.config.chunk_blocks * LANE_VALUES)
    check_queue(bench, [Queued(long), Queued(bench.job(1, 6 * 32, 0))])


@core_test(needs=_QUEUE, write_latency=[1, 150])
def dependent_jobs(bench: Bench, write_latency: int) -> None:
    """A write lands only with its response, so a job that does not wait reads NaN."""
    bench.set_traffic(Traffic(read_latency=1, write_latency=write_latency))
    first = bench.featured(bench.job(3, 64, 32), ["quantize"])
    items = [Queued(first, {"y": Place(0xFF2, 2)}), Queued(bench.job(3, 7, 32))]
    if first.quantize:
        second = replace(bench.job(3, 7, 64), x=QTensor(first.x.spec, first.expected()))
        items.append(Queued(second, reads={"x": 0}))
    for feature, name in (("sums", "sums"), ("add", "addend")):
        if feature in bench.config.features:
            floats: dict[str, Any] = {name: items[-1].job.expected()}
            items.append(Queued(replace(bench.job(3, 7, 32), **floats), reads={name: len(items) - 1}))
    check_queue(bench, items)


@core_test(needs=_QUEUE)
def nothing_is_read_before_after(bench: Bench) -> None:
    """And a job that need not wait does not."""
    bench.set_traffic(Traffic(read_latency=2, write_latency=300))
    items = [Queued(bench.job(1, 1, 32), changes={"after": after}) for after in (0, 0, 1, 3, 0)]
    answered: dict[int, int] = {}  # By the address of a burst: how many jobs' one write was answered by then.
    before = bench.memory.transfers["b"]
    bench.memory.on_burst = lambda _, at, __: answered.setdefault(at, bench.memory.transfers["b"] - before)
    with placed_queue(bench, items) as queue:
        queue.start()
        assert queue.ending() == ("none", 5)
        seen = [min(answered[job.w.address], answered[job.x.address]) for job in queue.descriptors]
    assert seen in ([0, 0, 1, 3, 3], [0, 0, 2, 3, 3])


@core_test(needs=_QUEUE)
def empty_jobs_and_queues(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    shapes = (0, 3, 32), (2, 3, 32), (3, 0, 32), (0, 0, 0), (2, 3, 0), (2, 3, 32), (0, 1, 32)
    check_queue(bench, [Queued(bench.job(*shape)) for shape in shapes])
    assert check_queue(bench, []).read_beats == 0
    check_queue(bench, _small(bench, 1))


@core_test(needs=_QUEUE)
def descriptors_at_every_word_of_a_beat(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    items = [Queued(bench.job(1, n, 32)) for n in (1, 2)]
    for offset in range(4, bench.config.bus_bytes + 4, 4):
        check_queue(bench, items, bench.random_page() - offset)


@core_test(needs=_QUEUE)
def jobs_done_counts_only_what_is_written(bench: Bench) -> None:
    """The host may take a result while the queue runs. New registers and another start disturb nothing."""
    bench.set_traffic(Traffic(read_latency=2, write_latency=150))
    items = [replace(item, changes={"after": index}) for index, item in enumerate(_small(bench, 4))]
    with placed_queue(bench, items) as queue:
        queue.start()
        bench.driver.start_queue(PAGE, 1)
        bench.driver.write(regmap.CONTROL, start=1)
        seen = [0]
        while not bench.port.wait(20):
            seen.append(done := bench.driver.jobs_done())
            unwritten = bench.memory.store.first_unwritten()
            assert done == len(items) or unwritten is None or unwritten >= queue.descriptors[done].y.address
        assert queue.ending() == ("none", len(items))
    assert all(0 <= later - earlier <= 1 for earlier, later in pairwise(seen))
    assert seen[-1] >= len(items) - 1


@core_test(needs=[MORE_FORMATS])
def refused_queues(bench: Bench) -> None:
    for address, count, error in [
        (PAGE, MAX_SIZE + 1, "bad_size"),
        *((PAGE, 1 << 31 | low, "bad_size") for low in (0, 1, MAX_SIZE)),
        (PAGE + 1, 1, "bad_address"),
        (PAGE + 2, 1, "bad_address"),
        *((1 << power, 1, "bad_address") for power in (48, 63)),
    ]:
        bench.driver.start_queue(address, count)
        assert bench.ending() == (error if "queue" in bench.config.features else "bad_mode")
        assert bench.driver.jobs_done() == 0
    bench.set_traffic(QUICK)
    # `start` wins over `start_queue`, and pays no heed to `after`.
    with bench.driver.placed(bench.job(1, 1, 32)) as (descriptor, _):
        bench.driver.start(replace(descriptor, after=5))
        assert (bench.ending(descriptor), bench.driver.jobs_done()) == ("none", 1)
        bench.driver.write(regmap.CONTROL, start=1, start_queue=1)
        assert bench.ending(descriptor) == "none"


def _bad_fields(index: int) -> Iterator[tuple[dict[str, object], str]]:
    yield {"after": index + 1}, "bad_descriptor"
    yield {"after": 1 << 31}, "bad_descriptor"
    yield {"k": 48}, "bad_size"
    yield {"x": Matrix(1, 68)}, "bad_address"
    yield {"ggml_type": 1}, "bad_format"
    yield {"mode": ("quantize",)}, "bad_mode"


@core_test(needs=_QUEUE)
def bad_descriptors(bench: Bench) -> None:
    """The jobs before it are still under way when the bad one is read."""
    bench.set_traffic(Traffic(read_latency=2, write_latency=60))
    for turn in range(len(list(_bad_fields(0)))):
        index, items = turn % 3, _small(bench, 3)
        changes, error = list(_bad_fields(index))[turn]
        items[index] = replace(items[index], changes=changes)
        with placed_queue(bench, items) as queue:
            queue.start()
            assert queue.ending() == (error, index), changes
    bench.set_traffic(QUICK)
    for word in range(regmap.DESCRIPTOR.index(regmap.EPSILON.offset) + 1, len(regmap.DESCRIPTOR)):
        with placed_queue(bench, _small(bench, 1)) as queue:
            queue.words[0, word] = 1 << int(bench.rng.integers(32))
            queue.start()
            assert queue.ending() == ("bad_descriptor", 0), word
    for power in (6, *range(18, 32)):  # The bits of `mode` that are no field. The register drops them.
        with placed_queue(bench, _small(bench, 1)) as queue:
            queue.words[0, regmap.DESCRIPTOR.index(regmap.MODE.offset)] = 1 << power
            queue.start()
            assert queue.ending() == ("bad_mode", 0), power
    _recovers(bench)


@core_test(needs=_QUEUE, where=["descriptor", "w", "x", "sums", "addend", "y"])
def bus_errors(bench: Bench, where: str) -> None:
    """In the first job, in a later one that is read long before its turn, and in the last."""
    features = {"sums": ["sums"], "addend": ["add"], "w": ["sparse"]}.get(where, [])
    if where in ("sums", "addend"):
        bench.needs(*features)
    for index in (0, 2, 4):
        bench.set_traffic(_STALLED if index else QUICK)
        with placed_queue(bench, _small(bench, 5, features if index < 4 or where != "w" else [])) as queue:
            if where == "descriptor":
                bench.memory.failing = {queue.address + index * _DESCRIPTOR_BYTES}
            else:
                bench.memory.failing = {getattr(queue.descriptors[index], where).address}
            queue.start()
            assert queue.ending() == ("write_error" if where == "y" else "read_error", index)
        bench.memory.failing = set()
    _recovers(bench)


@core_test(needs=_QUEUE)
def the_earliest_fault_is_reported(bench: Bench) -> None:
    """Job 2 fails to read before job 1 fails to write."""
    bench.set_traffic(Traffic(read_latency=2, write_latency=200))
    with placed_queue(bench, _small(bench, 4)) as queue:
        bench.memory.failing = {queue.descriptors[1].y.address, queue.descriptors[2].w.address}
        queue.start()
        assert queue.ending() == ("write_error", 1)
    bench.memory.failing = set()
    _recovers(bench)


@core_test(needs=_QUEUE, damage=["index", "record", "bitmap"])
def malformed_sparse_weights(bench: Bench, damage: str) -> None:
    bench.needs("sparse")
    for index in (0, 1, 3):
        bench.set_traffic(_STALLED)
        items = _small(bench, 4, ["sparse"])
        job = items[index].job
        data = job.w.data.copy()
        first = int(data[:4].view("<u4")[0])
        if damage == "bitmap":  # Its third block, which the row does not have, gains quants.
            data[first + 18] = 0xFF
        else:  # A start or a length becomes odd.
            data[0 if damage == "index" else first] ^= 1
        items[index] = Queued(replace(job, w=replace(job.w, data=data)))
        with placed_queue(bench, items) as queue:
            queue.start()
            assert queue.ending() == ("bad_stream", index)
    _recovers(bench)


@core_test(needs=_QUEUE, how=["abort", "reset"])
def ended_in_mid_queue(bench: Bench, how: str) -> None:
    """From the first descriptor's read to the last jobs' writes."""
    for turn, pause in enumerate((0, 15, 40, 90, 150, 260)):
        bench.set_traffic(_STALLED)
        items = _small(bench, 12, NO_TABLE if turn % 2 else ())
        with placed_queue(bench, items) as queue:
            queue.start()
            assert not bench.port.wait(pause + int(bench.rng.integers(10)))
            if how == "abort":
                bench.driver.abort()
                name, done = queue.ending()
                assert (name, done < len(items)) == ("aborted", True)
            else:
                queue.done = bench.driver.jobs_done()
                bench.port.reset()
                assert bench.driver.read(regmap.STATUS) == {"busy": 0, "done": 0, "error": 0}
                assert bench.driver.jobs_done() == 0
        _recovers(bench)


@core_test(needs=_QUEUE)
def noise_on_idle_channels(bench: Bench) -> None:
    bench.set_traffic(_STALLED)
    bench.port.babble_in_every_cycle()
    check_queue(bench, _small(bench, 3, NO_TABLE))
