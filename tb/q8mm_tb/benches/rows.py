"""Streams of floats, products, the exponential, reductions along a row, and quantising to any format."""

from dataclasses import replace
from typing import Any

import numpy as np

from q8mm.debug.random_jobs import any_job
from q8mm.device.job import OUTPUT_FORMATS, Job
from q8mm.formats import FORMATS, QTensor
from q8mm.formats.blocks import Floats
from q8mm.golden.rows import REDUCTIONS
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.features import FLOATS, OPERANDS, SIGNED_CORNERS, make_floats, make_operand
from q8mm_tb.env.queued import Queued, check_queue, placed_queue
from q8mm_tb.env.stimulus import IN_PLACE, QUICK, STALLED, Place, Traffic, pick, random_places, random_traffic

_ANY = ["mul", "floats", "rows"]


def _check(bench: Bench, job: Job, **places: Place) -> None:
    if bench.can_run(job):
        bench.check(job, None, **places)


def _stream(bench: Bench, m: int, n: int, floats: str = "ordinary", **stages: Any) -> Job:
    return Job.streaming(make_floats(bench.rng, (m, n), floats), **stages)


def _from_floats(bench: Bench, values: Floats, **stages: Any) -> Job:
    """On a core without streams, they are the sums of a matmul with K = 0."""
    return replace(Job.streaming(values, **stages), stream="floats" in bench.has)


@core_test(needs=["floats"])
def plain_streams(bench: Bench) -> None:
    """Rows that end anywhere in a group of lanes and in a segment, and more rows than a tile has."""
    bench.set_traffic(STALLED)
    for m, n in ((1, 1), (2, 7), (3, 31), (2, 32), (2, 33), (1, 300), (bench.config.tile_m + 1, 2)):
        job = _stream(bench, m, n, "bits")
        bench.check(job, None, **random_places(bench.rng, job))
    for m, n in ((0, 5), (5, 0)):
        assert bench.check(_stream(bench, m, n)).write_beats == 0
    bench.set_traffic(Traffic(read_latency=60, write_latency=1))
    bench.check(_stream(bench, 3, 41, relu="relu" in bench.has), None, y=Place(0xFF4, 4), sums=IN_PLACE)


@core_test(needs=_ANY, stage=["addend", "scale", "factor"])
def every_kind_of_operand(bench: Bench, stage: str) -> None:
    """After a matmul, whose results come panel by panel, and in a stream, whose floats come row by row."""
    bench.set_traffic(STALLED)
    for kind in OPERANDS:
        for source in (bench.job(bench.config.cols + 1, 37, 32), _stream(bench, 3, 37)):
            operand: dict[str, Any] = {stage: make_operand(bench.rng, source.shape[:2], kind)}
            job = replace(source, **operand)
            _check(bench, job, **random_places(bench.rng, job))
            if kind == "matrix":  # Also aligned and dense.
                _check(bench, job)


@core_test(needs=["mul", "rows"])
def products_of_any_floats(bench: Bench) -> None:
    """Among them overflow, underflow and 0 × Inf."""
    bench.set_traffic(QUICK)
    rng = bench.rng
    pairs = [np.meshgrid(SIGNED_CORNERS, SIGNED_CORNERS)]
    pairs += [(make_floats(rng, (2, 32), kind), make_floats(rng, (2, 32), "ordinary")) for kind in FLOATS]
    for values, other in pairs:
        _check(bench, _from_floats(bench, values, factor=other))
        _check(bench, _from_floats(bench, values, scale=other))


@core_test(needs=["rows"])
def exponentials(bench: Bench) -> None:
    """Each of the 64 steps of an octave, the underflow near 87.3, the cut at 128, and any bits."""
    bench.set_traffic(QUICK)
    steps = (np.arange(65) + bench.rng.random(65)) * np.log(2) / 64
    for values in (steps, -np.linspace(86, 89, 40), [127.99999, 128, 2**-20, 2**-21], SIGNED_CORNERS):
        _check(bench, _from_floats(bench, np.array([values], np.float32), exp=True))
    for floats in FLOATS:
        _check(bench, _from_floats(bench, make_floats(bench.rng, (2, 32), floats), exp=True))


@core_test(needs=["rows"], how=list(REDUCTIONS))
def reductions(bench: Bench, how: str) -> None:
    bench.needs("floats")
    rng = bench.rng
    bench.set_traffic(STALLED)
    for m, n in ((1, 1), (3, 5), (2, 32), (2, 33), (1, 131), (40, 1)):
        job = _stream(bench, m, n, reduce=how, epsilon=float(np.float32(pick(rng, (0, 1e-5, 3e3)))))
        bench.check(job, None, **random_places(rng, job))
    bench.set_traffic(QUICK)
    for floats in FLOATS[1:]:
        bench.check(_stream(bench, 4, 9, floats, reduce=how))
    # Each corner alone and twice, zeros of both signs, and magnitudes that rise from segment to segment.
    bench.check(Job.streaming(SIGNED_CORNERS[:, None].repeat(2, axis=1), reduce=how))
    bench.check(Job.streaming(np.array([[0.0, -0.0], [-0.0, 0.0], [-1, -0.0]], np.float32), reduce=how))
    powers = np.exp2([[-60, -58, 30], [40, 0, -90]], dtype=np.float32).repeat(32, axis=1)
    bench.check(Job.streaming(make_floats(rng, powers.shape, "ordinary") * powers, reduce=how))
    # The largest significands make the largest total.
    bench.check(Job.streaming(np.full((1, 64), np.nextafter(np.float32(2), 0), np.float32), reduce=how))
    for epsilon in SIGNED_CORNERS[[1, 7, 8, 9, 15]].tolist() if how.startswith("inverse") else ():
        bench.check(_stream(bench, 1, 3, "tiny", reduce=how, epsilon=epsilon))


@core_test(needs=["floats"], format=OUTPUT_FORMATS)
def quantised_outputs(bench: Bench, format: str) -> None:
    block = FORMATS[format].block
    stages: dict[str, Any] = {"quantize": True, "y_format": format}
    bench.set_traffic(STALLED)
    _check(bench, _stream(bench, 2, 2 * block, **stages), y=Place(0xF02, 2))
    if block == 32:
        _check(bench, replace(bench.job(3, 64, 32), **stages), y=Place(0xFF2, 2))
    bench.set_traffic(QUICK)
    for floats in FLOATS[1:]:
        _check(bench, _stream(bench, 3, block, floats, **stages))
    # Ties under a peak of either sign, peaks that differ only in sign, zeros, and the ends of the range.
    values = np.tile(np.arange(block, dtype=np.float32) % 254 - 126.5, (10, 1))
    values[:4, [5, block - 2]] = [[127, 0], [-127, 0], [127, -127], [-127, 127]]
    values[4:] *= np.array([[0], [1e-39], [3e-39], [2e36], [300], [np.inf]], np.float32)
    _check(bench, Job.streaming(values, **stages))


@core_test(needs=_ANY, case=range(2))
def random_stages_in_any_traffic(bench: Bench, case: int) -> None:
    """One at a time, and then as a queue, where each finds the stages still busy with the one before."""
    bench.set_traffic(random_traffic(bench.rng))
    jobs = [
        any_job(bench.rng, bench.config, bench.table, feature_share=0.5, most_cycles=150) for _ in range(16)
    ]
    items = [Queued(job, random_places(bench.rng, job)) for job in jobs]
    for item in items[:4]:
        bench.check(item.job, None, **item.places)
    if "queue" in bench.has:
        check_queue(bench, items)


@core_test(needs=["queue"])
def stages_come_and_go(bench: Bench) -> None:
    """Each twice in a row, with other operands, between plain matmuls."""
    bench.needs(*_ANY)
    bench.set_traffic(QUICK)

    def each_kind() -> list[Job]:
        operand, matmul = make_floats(bench.rng, (2, 32), "ordinary"), bench.job(2, 32, 32)
        return [
            *(replace(matmul, factor=operand), replace(matmul, scale=operand), replace(matmul, exp=True)),
            *(_stream(bench, 2, 32, reduce=how, epsilon=bench.rng.random()) for how in REDUCTIONS),
        ]

    jobs = [
        job for twins in zip(each_kind(), each_kind(), strict=True) for job in (*twins, bench.job(1, 3, 32))
    ]
    check_queue(bench, [Queued(job) for job in jobs if bench.can_run(job)])


@core_test(needs=["floats"])
def results_held_back(bench: Bench) -> None:
    """So that every queue of the stages fills."""
    bench.set_traffic(replace(QUICK, stalls={"aw": 0.9}))
    column = make_operand(bench.rng, (40, 2), "column")
    _check(bench, _stream(bench, 40, 2, addend=column, factor=column))
    for how in ("max", "cumsum"):
        _check(bench, _stream(bench, 40, 2, reduce=how))
    _check(bench, _stream(bench, 4, 256, quantize=True, y_format="q8_K"))


@core_test(needs=["queue"])
def a_block_of_a_model(bench: Bench) -> None:
    """Norm, gate, up, product, down and residual, each job reading what the ones before it wrote."""
    for feature in (*_ANY, "add", "relu", "quantize"):
        bench.needs(feature)
    bench.set_traffic(Traffic(read_latency=1, write_latency=80))
    norm = _stream(bench, 2, 32, reduce="inverse_rms", epsilon=1.0)
    normed = replace(norm, reduce=None, scale=norm.expected(), quantize=True)
    x = QTensor(normed.x.spec, normed.expected())
    up = replace(bench.job(2, 64, 32), x=x)
    gate = replace(bench.job(2, 64, 32), x=x, relu=True, factor=up.expected(), quantize=True)
    down = replace(bench.job(2, 32, 64), x=QTensor(x.spec, gate.expected()), addend=norm.sums)
    reads: list[dict[str, int]] = [{}, {"addend": 0}, {"x": 1}, {"x": 1, "factor": 2}, {"x": 3}]
    jobs = norm, normed, up, gate, down
    check_queue(bench, [Queued(job, reads=earlier) for job, earlier in zip(jobs, reads, strict=True)])


@core_test(needs=["queue"], how=["read_error", "write_error", "aborted"])
def streams_that_end_early(bench: Bench, how: str) -> None:
    """Nothing of a half-done row may be left in the stages for the next job."""
    bench.needs("floats")
    endings: list[dict[str, Any]] = [{"reduce": name} for name in ("cumsum", "max", "inverse_rms")]
    for stages in (*endings, {"quantize": True, "y_format": "q8_K"}):
        job = _stream(bench, 3, 256, **stages)
        if not bench.can_run(job):
            continue
        bench.set_traffic(QUICK)
        with placed_queue(bench, [Queued(_stream(bench, 1, 3)), Queued(job), Queued(job)]) as queue:
            matrix = getattr(queue.descriptors[1], "sums" if how == "read_error" else "y")
            bench.memory.failing = () if how == "aborted" else {matrix.address + 1024 * (how == "read_error")}
            queue.start()
            if how == "aborted":
                while not bench.driver.jobs_done():
                    pass
                bench.driver.abort()
            assert queue.ending() == (how, 1)
        bench.memory.failing = ()
        bench.check(_stream(bench, 1, 256, **stages))
