"""The arithmetic: every kind of scale, the shortest and long sums, and the edges of a matrix."""

import q8mm
from q8mm.device.job import Job
from q8mm.formats.samples import SCALES
from q8mm_tb.unit.bench import UnitBench, unit_test


@unit_test(kind=SCALES)
def scales(bench: UnitBench, kind: str) -> None:
    """A sum of one block shows the term by itself, and a longer one shows the adder."""
    unit = bench.unit
    for blocks in (1, 2, 7):
        bench.check(bench.job(max(12, unit.cols), max(12, unit.rows), blocks * unit.format.block, kind))


@unit_test()
def edges(bench: UnitBench) -> None:
    unit = bench.unit
    for m in {1, unit.cols, unit.cols + 1}:
        for n in {1, unit.rows, unit.rows + 1, unit.rows * unit.turns + 1}:
            bench.check(bench.job(m, n, 2 * unit.format.block))


@unit_test()
def long_sum(bench: UnitBench) -> None:
    """As long as the rows of Llama-3-8B's widest layer."""
    bench.check(bench.job(bench.unit.cols, bench.unit.rows, 14336))


@unit_test()
def cancelling_terms(bench: UnitBench) -> None:
    """Each block comes again with its scale negated, so the sum passes through tiny values and zero."""
    unit = bench.unit
    job = bench.job(2 * unit.cols, 4 * unit.rows, 6 * unit.format.block)
    w, x = (tensor.data.copy().view(tensor.spec.layout) for tensor in (job.w, job.x))
    w[:, 1::2], x[:, 1::2] = w[:, ::2], x[:, ::2]
    for name in job.x.spec.float_fields:
        x[name][:, 1::2] *= -1
    bench.check(Job(q8mm.QTensor(job.w.spec, w.view("u1")), q8mm.QTensor(job.x.spec, x.view("u1"))))
