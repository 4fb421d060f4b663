"""Explaining a wrong result, and shrinking it. Wrong results are made here by spoiling the golden model's."""

import re

import numpy as np
import pytest

from q8mm import RtlError, golden
from q8mm.debug.mismatch import explain, runs
from q8mm.debug.samples import random_job
from q8mm.device.driver import Matrix
from q8mm.device.job import Job
from q8mm.formats import get_format
from q8mm.simulator.config import MODES, get_config
from q8mm_tb.env.features import make_table, with_features
from q8mm_tb.shrink import moved, part, shrink
from support.operands import WEIGHT_FORMATS, assert_same_bits, random_operands

TINY = get_config("tiny")


def make_job(m, n, k, format="q8_0", **options):
    return Job(*random_operands(np.random.default_rng(0), format, m, n, k, **options))


def test_equal_bits_need_no_explanation_and_any_nan_is_equal():
    job = make_job(20, 20, 256, any_scale=True)
    y = job.expected()
    assert np.isnan(y).any()
    y[np.isnan(y)] = np.uint32(0x7FC12345).view(np.float32)
    assert explain(job, y, TINY) is None


def test_a_k_quant_is_placed_in_its_own_smaller_tiles():
    job = random_job((20, 3, 256), "q4_K")
    y = job.expected()
    y[17, 2] += 1
    assert "in tile (1, 0) of the 16×64 grid, at (1, 2)" in explain(job, y, get_config("small"))


def test_a_mismatch_is_named_with_its_tile_bits_and_sums():
    job = make_job(40, 70, 320)
    y = job.expected()
    right = int(y.view(np.uint32)[33, 65])
    y.view(np.uint32)[33:35, 65::2] ^= 1
    text = explain(job, y, TINY)
    assert "6 of 2800 outputs differ" in text
    assert "rows 33-34; columns 65, 67, 69" in text
    assert "w 1 of 2" in text
    assert "row 33, column 65, in tile (1, 2) of the 32×32 grid, at (1, 1)" in text
    assert re.search(rf"RTL +{right ^ 1:#010x}.*\n +golden +{right:#010x}.*\n +xor +0x00000001", text)
    sums = golden.running_sums(job.w, job.x, 33, 65).view(np.uint32)
    assert re.findall(r"block (\d+) +(\w+)", text) == [
        (str(block), f"{bits:#010x}") for block, bits in enumerate(sums)
    ]


def test_a_long_sum_is_abridged_but_shows_where_the_core_stopped():
    job = make_job(1, 1, 32 * 2000)
    text = explain(job, golden.running_sums(job.w, job.x, 0, 0)[1000].reshape(1, 1), TINY)
    assert re.search(r"block 1000 .*<- the RTL's result", text)
    assert "blocks 128 to 999" in text
    assert len(text.splitlines()) < 300


def test_minus_zero_is_wrong_for_an_empty_sum():
    assert "0x80000000" in explain(make_job(1, 1, 0), np.float32([[-0.0]]), TINY)


def test_runs():
    assert runs([7, 0, 1, 2, 2, 9, 10]) == "0-2, 7, 9-10"
    assert runs(range(0, 100, 2), 2) == "0, 2, ... 98"


def spoiled(rule):
    def run(job, box=None):
        y = job.expected()
        y.view(np.uint32)[rule(job, *np.indices(y.shape))] ^= 1
        return y

    return run


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
def test_shrinking_finds_the_one_block_that_matters(format):
    job = make_job(50, 90, 20 * get_format(format).block, format)
    poison = job.w.blocks[71, 13]
    run = spoiled(lambda job, _, columns: (job.w.blocks == poison).any(axis=1)[columns])
    shrunk = shrink(job, run(job), run, TINY)
    assert shrunk.box == (range(1), range(71, 72), range(13, 14))
    assert shrunk.job.w.tobytes() == poison.tobytes()
    assert shrunk.runs < 15


@pytest.mark.parametrize("seed", range(10))
def test_shrinking_finds_the_least_shape_that_fails(seed):
    job = make_job(70, 100, 640)
    row, column, block = map(int, np.random.default_rng(seed).integers((70, 100, 20)))
    run = spoiled(lambda job, r, c: (r >= row) & (c >= column) & (job.shape[2] > 32 * block))
    shrunk = shrink(job, run(job), run, TINY)
    assert shrunk.job.shape == (row + 1, column + 1, 32 * (block + 1))
    assert_same_bits(shrunk.actual, run(part(job, shrunk.box)))


def test_shrinking_keeps_to_its_budget_and_to_its_fault():
    job = make_job(8, 8, 64)
    wrong = spoiled(lambda _, rows, __: rows == 0)
    shapes = []

    def run(job, box=None):
        shapes.append(job.shape)
        if job.shape[0] < 3:
            raise RtlError("hang")
        return wrong(job)

    assert shrink(job, wrong(job), run, TINY).job.shape == (3, 1, 32)
    shapes.clear()
    assert shrink(job, wrong(job), run, TINY, most_runs=2).runs == len(shapes) == 2
    assert shrink(job, job.expected(), run, TINY) is None


def test_a_part_keeps_its_addresses():
    placement = {"w": Matrix(1000, 100), "x": Matrix(5000, 200), "y": Matrix(9000, 40)}
    assert moved(placement, make_job(4, 5, 96, "q4_1"), (range(1, 2), range(3, 5), range(2, 3))) == {
        "w": Matrix(1000 + 3 * 100 + 2 * 20, 100),
        "x": Matrix(5000 + 200 + 2 * 36, 200),
        "y": Matrix(9000 + 40 + 3 * 4, 40),
    }


@pytest.mark.parametrize(
    ("stages", "columns", "y_bytes"),
    [({"reduce": "max"}, range(300, 301), 0), ({"quantize": True, "y_format": "q8_K"}, range(256, 512), 292)],
)
def test_a_stream_shrinks_to_the_floats_that_matter(stages, columns, y_bytes):
    values = np.random.default_rng(0).standard_normal((5, 768), np.float32)
    job = Job.streaming(values, factor=values[:, :1].copy(), **stages)

    def run(each, _=None):
        y = each.expected()
        y.view(np.uint8)[(each.sums == values[3, 300]).any(axis=1), 0] ^= 1
        return y

    shrunk = shrink(job, run(job), run, TINY)
    assert shrunk.box == (range(3, 4), columns, range(0))
    places = moved(dict.fromkeys(("y", "sums", "factor"), Matrix(0, 4000)), shrunk.job, shrunk.box)
    assert (places["y"].address, places["sums"].address) == (12000 + y_bytes, 12000 + 4 * columns.start)


def test_a_job_with_every_feature_shrinks_to_one_quantised_block():
    rng = np.random.default_rng(0)
    job = with_features(rng, make_job(5, 96, 256), MODES, "ordinary", make_table(rng))
    marked = job.x.data[3, 6 * 34 :][:34].tobytes()

    def run(each, box=(range(5), range(96), range(8))):
        y = each.expected()
        for row in range(len(y)):
            if 70 in box[1] and marked in each.x.data[row].tobytes():
                y[row, (70 - box[1].start) // 32 * 34 + 5] ^= 1
        return y

    shrunk = shrink(job, run(job), run, TINY)
    assert shrunk.box == (range(3, 4), range(64, 96), range(6, 7))
    assert shrunk.job.features == MODES
    assert shrunk.job.dense_w().tobytes() == job.dense_w().data[64:, 6 * 34 :][:, :34].tobytes()
    places = {name: Matrix(0x1000, 0 if name == "addend" else 400) for name in ("w", "y", "sums", "addend")}
    found = {name: place.address - 0x1000 for name, place in moved(places, shrunk.job, shrunk.box).items()}
    assert found == {"w": 0, "y": 1200 + 68, "sums": 1200 + 256, "addend": 256}
