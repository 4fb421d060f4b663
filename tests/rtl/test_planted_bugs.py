"""Bugs of the kinds that engineers make, each of which passes an ordinary job. `make sim` must catch them.

One build holds them, and `+mutant=N` switches one on. Each hangs on a few words of the RTL, which must occur
once in their file.
"""

from dataclasses import dataclass, replace

import pytest

from q8mm.simulator.sources import read_sources
from q8mm_tb.mutation.schemata import plant
from q8mm_tb.regression import SMALL
from q8mm_tb.runner import CORE_BENCHES, Run, simulate


@dataclass(frozen=True)
class Bug:
    file: str
    at: str
    becomes: str
    """In which `BUG` tells whether the bug is on, and `@` stands for the words `at`."""
    caught_by: str


BUGS = {
    "a range loses its carry at 4 GiB": Bug(
        "cells/q8mm_bursts.sv", "span_q + 1'b1", "BUG ? span_q >> 20 << 20 | 20'(@) : @", "extents.each_power"
    ),
    "a stride is compared in 16 bits": Bug(
        "load/q8mm_fetch.sv", "stride_q == ", "(BUG ? 16'(stride_q) : stride_q) == ", "extents.each_power"
    ),
    "one format's offset wraps at 8 KiB": Bug(
        "control/q8mm_scheduler.sv",
        "w_offset_q + size_t'(w_bytes_q)",
        "BUG && job_i.format == Q3_K ? 13'(@) : @",
        "extents.real_lengths",
    ),
    "the writer's kept word is overwritten in a stall": Bug(
        "store/q8mm_writer.sv",
        "if (valid_q && room)",
        "if (BUG && valid_q && last_q && to_q > reach_t'(BusBytes)) earlier_q <= data_q; @",
        "directed.tails_under_backpressure",
    ),
    "a stride that is 0 in 24 bits makes a bias": Bug(
        "fused/q8mm_floats.sv", ".stride == 0", ".stride << (BUG ? 8 : 0) == 0", "extents.each_power"
    ),
    "the step to the next descriptor loses its carry into bit 40": Bug(
        "control/q8mm_queue.sv",
        "addr_q + addr_t'(DescriptorBytes)",
        "BUG ? {addr_q[47:40], 40'(@)} : @",
        "extents.queue_addresses",
    ),
    "a job's wait is compared in 7 bits": Bug(
        "control/q8mm_control.sv",
        ">= after_i",
        ">= (BUG ? 7'(after_i) : after_i)",
        "extents.waits_across_each_power",
    ),
    "the step to the next tile of floats is taken in 32 bits": Bug(
        "control/q8mm_segments.sv",
        "band(job_i.floats[s].stride)",
        "(BUG ? 32'(@) : @)",
        "extents.each_step_carries",
    ),
    "the stride of y is taken as signed": Bug(
        "store/q8mm_drain.sv",
        "addr_t'(y_q.stride)",
        "{{16{BUG && y_q.stride[31]}}, y_q.stride}",
        "extents.each_power",
    ),
    "an N of 2^16 is taken as empty": Bug(
        "control/q8mm_job.sv", "|| n == 0", "@ || BUG && 16'(n) == 0", "extents.sizes/axis=n"
    ),
    "an M of 2^12 + 1 takes the chunks of one row": Bug(
        "control/q8mm_tiling.sv",
        "32'(job_i.m) > Cols",
        "(BUG ? 12'(job_i.m) : job_i.m) > Cols",
        "extents.many_rows_are_not_few",
    ),
    "a mean divides by its row's length in 12 bits": Bug(
        "fused/q8mm_finish.sv",
        "(stages_i.n)",
        "(BUG && stages_i.n[11:0] != 0 ? stages_i.n[11:0] : @)",
        "extents.real_lengths",
    ),
    "a read error is blamed on the job that asked last": Bug(
        "load/q8mm_reader.sv", "tag: owner.tag", "tag: BUG ? asker.tag : owner.tag", "queue.bus_errors"
    ),
    "a job whose last write fails is counted as done": Bug(
        "control/q8mm_control.sv",
        "&& !report_i.write_error",
        "&& (BUG || !report_i.write_error)",
        "queue.bus_errors",
    ),
}


@pytest.fixture(scope="module")
def planted():
    sources = read_sources()
    contents = dict(sources.contents)
    for number, (name, bug) in enumerate(BUGS.items(), 1):
        text = contents[bug.file].decode()
        assert text.count(bug.at) == 1, f"{bug.file} has changed: find a new place for {name!r}"
        becomes = bug.becomes.replace("BUG", f"(q8mm_mutant_pkg::chosen == {number})").replace("@", bug.at)
        contents[bug.file] = text.replace(bug.at, becomes).encode()
    return plant(replace(sources, contents=contents), [])


def failures(planted, number, tests, seed, folder):
    run = Run(tests, SMALL, planted, seed, fail_fast=True, plusargs=(f"+mutant={number}",), folder=folder)
    return simulate(replace(run, env={"Q8MM_FAILURES": str(folder)})).failures


def test_each_bug_has_its_place_and_a_bench_of_make_sim(planted):
    assert {bug.caught_by.partition(".")[0] for bug in BUGS.values()} <= set(CORE_BENCHES)


@pytest.mark.nightly
def test_the_core_passes_with_no_bug_on(planted, seed, tmp_path):
    assert not failures(
        planted, 0, ",".join(sorted({bug.caught_by for bug in BUGS.values()})), seed, tmp_path
    )


@pytest.mark.nightly
@pytest.mark.parametrize(("number", "name"), list(enumerate(BUGS, 1)))
def test_the_bug_is_caught(planted, number, name, seed, tmp_path):
    [failure] = failures(planted, number, f"smoke,{BUGS[name].caught_by}", seed, tmp_path)
    assert failure.name.startswith(BUGS[name].caught_by), "it is not subtle"
