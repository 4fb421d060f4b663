"""How matmuls are divided over cores, jobs and workers, and what that costs."""

from collections import Counter

import numpy as np
import pytest

import q8mm
from q8mm.debug.samples import checked, random_job
from q8mm.device import cut
from q8mm.device.cut import Work
from q8mm.simulator.config import WEIGHT_FORMATS, Config, get_config
from support.operands import random_operands


def run(config, shape, format="q8_0", workers=2):
    job = random_job(shape, format)
    with q8mm.Device(config, workers) as device:
        return checked(job, device.run(job.w, job.x))


def test_the_pieces_cover_the_output_once_and_meet_where_tiles_do():
    rng = np.random.default_rng(0)
    for _ in range(100):
        tile_m, tile_n = (1 << rng.integers(5, 10, 2)).tolist()
        config = Config(tile_m=tile_m, tile_n=tile_n, cores=rng.choice((1, 1, 3, 4)))
        m, n = (rng.random(2) ** 2 * 3000).astype(int).tolist()
        work = Work(rng.choice(WEIGHT_FORMATS), (m, n, 1 << 14))
        pieces, (tile_m, tile_n) = list(cut.cut(config, work)), work.tile(config)
        covered, starts = np.zeros((m, n), np.int8), {}
        for core, rows, columns in pieces:
            covered[rows, columns] += 1
            first = starts.setdefault(core, columns.start)
            assert rows.start % tile_m == (columns.start - first) % (2 * tile_n) == first % 32 == 0
        assert pieces
        assert (covered == 1).all()


def test_a_job_without_a_matmul_keeps_its_rows_whole():
    pieces = list(cut.cut(Config(cores=2), Work("q8_0", (1024, 1 << 16, 0))))
    assert {core for core, _, _ in pieces} == {0, 1}
    assert len(pieces) > 2
    assert all(columns == slice(0, 1 << 16) for _, _, columns in pieces)


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
def test_one_row_and_experts_give_two_workers_equal_shares(format):
    config = get_config("default")
    whole = Work(format, (1, 14336, 4096))
    parts = [whole.part(rows, columns) for _, rows, columns in cut.cut(config, whole)]
    for works in (parts, [Work(format, (1, 3584, 2048))] * 8):
        workers = Counter({0: 0, 1: 0})
        for started in cut.runs(config, [[work] for work in works]):
            workers[min(workers, key=workers.get)] += sum(works[index].macs for index in started)
        assert workers.total() / max(workers.values()) > 1.9


@pytest.mark.parametrize(
    "shape", [(1024, 1024, 1024), (1, 4096, 4096), (128, 4096, 4096), (512, 576, 1536), (1, 49152, 576)]
)
def test_common_shapes_are_shared_by_several_workers(shape):
    config, whole = get_config("default"), Work("q8_0", shape)
    parts = [[whole.part(rows, columns)] for _, rows, columns in cut.cut(config, whole)]
    assert len(cut.runs(config, parts)) == len(parts) > 1


@pytest.mark.parametrize("memory", ["outstanding=32", "outstanding=4", "read_latency=500", "bandwidth=0.3"])
def test_a_start_costs_no_more_than_the_cut_allows_for(memory):
    """Two tiles take one start less than twice one tile."""
    rng = np.random.default_rng(0)
    with q8mm.Device(f"default,{memory}") as device:
        for format in rng.choice(WEIGHT_FORMATS, 8):
            m, k = int(2 ** rng.uniform(0, 7)), 256 * int(rng.integers(1, 7))
            n = 2 * Work(format, (m, 1, k)).tile(device.config)[1]
            job, works = random_job((m, 2 * n, k), format), [Work(format, (m, it, k)) for it in (n, 2 * n)]
            one, two = (device.run(w, job.x).cycles for w in (job.w[:n], job.w))
            least_one, least_two = (work.least_cycles(device.config) for work in works)
            estimated = works[1].start_cycles(device.config) / (least_two - least_one)
            assert (2 * one - two) / (two - one) < cut._STARTS / 100 * estimated, works[0]


def assert_costs_under_a_hundredth(monkeypatch, config, shape, format):
    parts = run(config, shape, format)
    monkeypatch.setattr(cut, "_STARTS", 1 << 30)
    whole = run(config, shape, format)
    print(f"{parts.jobs} jobs: {parts.cycles / whole.cycles:.4f}, {parts.bytes_read / whole.bytes_read:.4f}")
    assert parts.jobs > whole.jobs == 1
    assert parts.cycles < 1.01 * whole.cycles
    traffic = (parts.bytes_read + parts.bytes_written) / (whole.bytes_read + whole.bytes_written)
    assert traffic < (1.02 if parts.jobs == 2 else 1.01)


@pytest.mark.parametrize(
    ("config", "shape", "format"),
    [
        ("default", (1, 5200, 4096), "q8_0"),
        ("default", (1, 8200, 4096), "mxfp4"),
        ("default", (8, 6200, 4096), "q4_K"),
        ("default,memory=ddr4-2400", (1, 15400, 2048), "q4_0"),
        ("default,read_latency=1000", (3, 13000, 4096), "q8_0"),
        ("default", (1024, 1024, 1024), "q8_0"),
        ("default", (300, 600, 6144), "q4_0"),
        ("default", (200, 800, 6144), "q4_K"),
        ("default", (1000, 6000, 32), "q8_0"),
        ("tiny", (70, 520, 2048), "q8_0"),
    ],
)
def test_a_cut_costs_under_a_hundredth(monkeypatch, config, shape, format):
    assert_costs_under_a_hundredth(monkeypatch, config, shape, format)


@pytest.mark.nightly
@pytest.mark.parametrize(("shape", "format"), [((1100, 1300, 6144), "q8_0"), ((600, 2100, 6144), "q6_K")])
def test_a_cut_costs_under_a_hundredth_with_the_largest_tiles(monkeypatch, shape, format):
    config = "default,tile_m=512,tile_n=512,formats=q8_0+q6_K,features=none"
    assert_costs_under_a_hundredth(monkeypatch, config, shape, format)


def test_four_cores_are_nearly_four_times_one():
    one, four, by_one_worker = (
        run(f"default,cores={cores}", (1, 4096, 4096), workers=workers)
        for cores, workers in ((1, 2), (4, 2), (4, 1))
    )
    assert 3.8 < one.cycles / four.cycles <= 4
    assert four.counters == by_one_worker.counters
    assert four.bytes_read == pytest.approx(one.bytes_read, rel=0.01)
    assert four.utilization == pytest.approx(one.utilization, rel=0.05)


def test_several_cores_give_the_bits_of_one_and_wait_for_each_other():
    rng = np.random.default_rng(0)
    (up, x), (down, _) = random_operands(rng, "q8_0", 3, 224, 64), random_operands(rng, "q4_0", 1, 70, 224)

    def chain(device):
        return device.matmul(down, device.matmul(q8mm.compress(up), x).relu()).add(np.arange(70.0))

    with q8mm.Device("default") as one, q8mm.Device("default,cores=3", 2) as three:
        assert chain(three).run().output.tobytes() == chain(one).run().output.tobytes()
        assert three.run(up[:0], x).output.shape == (3, 0)
        assert three.run(up, x).cycles == one.run(up[:96], x).cycles
        hidden = three.matmul(up, x).quantize()
        first = hidden.run()
        assert three.matmul(down, hidden).run().cycles == first.cycles + three.run(down, first.output).cycles
