"""Faults that cost time and no bit: needless reads, idle cycles, and counters that blame the wrong cause."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from cocotb.handle import HierarchyArrayObject, HierarchyObject
from cocotb.triggers import RisingEdge

from q8mm.device import regmap
from q8mm.device.cut import Work
from q8mm.device.driver import Counters
from q8mm.device.job import Job
from q8mm.simulator.config import CONFIGS, LANE_VALUES
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.clock import now
from q8mm_tb.env.features import make_table, through_every_unit
from q8mm_tb.env.queued import Queued, check_queue
from q8mm_tb.env.stimulus import QUICK, Traffic, make_job

# A feature or a format, and the gates that it opens for the whole job. The fused stages wake for results.
_GATED = {"relu": (), "sparse": ("sparse",), "q4_K": ("supers", "side")}
_PACE = Path(__file__).with_name("pace.json")
_OVERHEAD_CYCLES = 150  # Start-up and the last write-back, with a quick memory.


def _operand_beats(bench: Bench, job: Job) -> float:
    return (job.w.nbytes + job.x.nbytes) / bench.config.bus_bytes


def _worst_stall(counters: Counters) -> str:
    return max(("load_stalls", "store_stalls", "sum_stalls"), key=lambda name: getattr(counters, name))


@core_test()
def array_stays_busy(bench: Bench) -> None:
    bench.set_traffic(QUICK)
    config = bench.config
    job = bench.job(config.tile_m, config.tile_n, 2 * config.chunk_blocks * LANE_VALUES)
    counters = bench.check(job)
    assert counters.compute_cycles == job.macs // config.macs_per_cycle
    assert counters.compute_cycles >= 0.88 * counters.cycles, counters
    assert counters.read_beats <= 1.15 * _operand_beats(bench, job), counters


@core_test()
def bus_stays_busy(bench: Bench) -> None:
    """With one activation row, which is read once for all tiles."""
    config = bench.config
    bench.set_traffic(Traffic(read_latency=32, write_latency=2))
    job = bench.job(1, 4 * config.tile_n, config.chunk_blocks * LANE_VALUES)
    counters = bench.check(job)
    assert counters.read_beats <= _operand_beats(bench, job) + 1, counters
    limit = max(counters.read_beats, counters.compute_cycles)
    assert counters.cycles <= 1.15 * limit + _OVERHEAD_CYCLES + 32 * config.chunk_blocks / config.rows, (
        counters
    )


@core_test()
def few_rows_take_deep_chunks(bench: Bench) -> None:
    """As long as the activation rows fit the array's columns, reads are long, which suits DRAM."""
    bench.set_traffic(QUICK)
    config, lengths = bench.config, list[int]()
    bench.memory.on_burst = lambda channel, _, beats: lengths.append(beats * (channel == "ar"))
    job = bench.job(config.cols, 16, (2 * config.chunk_blocks + 1) * LANE_VALUES)
    bench.check(job)
    assert max(lengths) * config.bus_bytes >= job.w.spec.row_bytes(Work.of(job).chunk(config))


@core_test()
def half_a_tile_is_twice_as_wide(bench: Bench) -> None:
    """So its activations are read once for twice the weight rows."""
    bench.set_traffic(QUICK)
    config = bench.config
    m, k = config.tile_m // 2, (config.chunk_blocks + 1) * LANE_VALUES
    jobs = [bench.job(m, tiles * config.tile_n, k) for tiles in (1, 2)]
    one, two = (bench.check(job).read_beats for job in jobs)
    assert two <= 2 * one - jobs[0].x.nbytes / config.bus_bytes, (one, two)


@core_test(needs=["add", "relu", "quantize"])
def stages_hide_behind_the_array(bench: Bench) -> None:
    """And a bias is read once for each panel."""
    bench.set_traffic(QUICK)
    config = bench.config
    job = bench.job(config.tile_m, 64, config.chunk_blocks * LANE_VALUES)
    bare, fused = bench.check(job), bench.check(bench.featured(job, ["bias", "relu", "quantize"]))
    assert fused.cycles <= bare.cycles + _OVERHEAD_CYCLES + 8 * config.tile_m * (config.cols > 2), (
        bare,
        fused,
    )
    assert fused.read_beats <= bare.read_beats + 64 * 4 / config.bus_bytes, (bare, fused)


@core_test()
def stalls_have_their_causes(bench: Bench) -> None:
    config = bench.config
    bench.set_traffic(Traffic(read_latency=500, write_latency=2))
    assert _worst_stall(bench.check(bench.job(config.cols, 32, 32))) == "load_stalls"
    bench.set_traffic(replace(QUICK, stalls={"w": 0.9}))
    assert _worst_stall(bench.check(bench.job(8 * config.cols, 32, 0))) == "store_stalls"
    bench.set_traffic(QUICK)
    assert bench.check(bench.job(1, 1, 4 * LANE_VALUES)).sum_stalls > 0


@core_test(needs=["queue"])
def queued_jobs_overlap(bench: Bench) -> None:
    """A further job costs its steps, and no trip to memory."""
    bench.set_traffic(Traffic(read_latency=30, write_latency=30))
    config = bench.config
    job = bench.job(4 * config.cols, 32, 8 * LANE_VALUES)
    one, four = (check_queue(bench, [Queued(job)] * count) for count in (1, 4))
    assert four.cycles - one.cycles <= 1.1 * 3 * max(one.compute_cycles, one.read_beats), (one, four)


def _gates(scope: Any) -> Iterator[Any]:
    for child in scope:
        if isinstance(child, HierarchyObject | HierarchyArrayObject):
            yield from _gates(child)
        elif child._name == "Gate":
            yield scope


def _count_edges(bench: Bench) -> Counter[str]:
    """Of each gated clock, from now on."""
    edges = Counter[str]()

    async def count(gate: Any) -> None:
        while True:
            await RisingEdge(gate.clk_o)
            edges[gate._path] += 1

    for gate in _gates(bench.port.dut):
        bench.port.spawn(count(gate))
    return edges


@core_test()
def idle_logic_sleeps(bench: Bench) -> None:
    """Only the clocks run that a job needs, or all without `GateClocks` or with `test_en_i`."""
    port, gates = bench.port, {gate._path: gate for gate in _gates(bench.port.dut)}
    wires = {path for path, gate in gates.items() if not int(gate.Gate.value)}
    edges = _count_edges(bench)

    async def enable_test() -> None:
        port.dut.test_en_i.value = 1

    def running() -> set[str]:
        edges.clear()
        port.wait(6)
        assert set(edges.values()) <= {6}, edges
        return set(edges)

    def named(name: str) -> set[str]:
        return {path for path in gates if name in path}

    def look(needed: set[str]) -> None:
        port.wait(50)
        assert running() == wires | needed
        bench.driver.read(regmap.STATUS)  # The registers stay awake for a while after an access.
        assert running() == wires | needed | named("host")

    bench.set_traffic(Traffic(read_latency=120, write_latency=2))
    plain, config = bench.job(1, 1, 32), bench.config
    for need, clocks in ((need, clocks) for need, clocks in _GATED.items() if need in bench.has):
        job = bench.job(1, 1, 32, need) if need in config.formats else bench.featured(plain, [need])
        for name in (*clocks, "host"):
            assert named(name)
            assert named(name).isdisjoint(wires) == bool(bench.parameters["GateClocks"]), name
        bench.check(job, partial(look, set[str]().union(*map(named, clocks))))
    bench.check(plain, partial(look, set()))
    port.call(enable_test())
    bench.check(plain, partial(look, set(gates)))


@core_test()
def pace_is_as_recorded(bench: Bench) -> None:
    """A bubble, another tiling or a clock that runs longer changes no result, so only a record shows it."""
    config, rng = bench.config, np.random.default_rng(0)
    if config != CONFIGS["small"] or not bench.parameters["GateClocks"]:
        pytest.skip("the record is of `small`, with its clock gates")
    bench.set_traffic(Traffic(read_latency=20, write_latency=20))
    chunk, table = config.chunk_blocks * LANE_VALUES, make_table(rng)
    shapes = (17, 3, 4 * chunk), (49, 97, 32), (9, 161, 32), (3, 2, chunk + 32)
    jobs = [
        *(make_job(rng, *shape) for shape in shapes),
        *(make_job(rng, m, n, 2 * chunk, "q4_K") for m, n in ((9, 3), (25, 1), (1, 65))),
        *(make_job(rng, 1, 2, chunks * chunk, format) for format in config.formats for chunks in (2, 5)),
        *through_every_unit(rng, 5, 70, table),
        make_job(rng, 40, 70, 0, "q4_K"),
    ]
    pace = {
        " ".join((*map(str, job.shape), job.w.format, *job.mode)): bench.check(job).cycles for job in jobs
    }

    def access() -> None:
        port, offset = bench.port, regmap.W_SIZE.offset
        # Registers that are still awake take one half of a write, and must wake for the other alone.
        for (state, rest), (late, channel) in product(
            (("sleeping", 40), ("awake", 1)), port.channels.items()
        ):
            port.wait(rest)
            channel.pause = True
            done = port.spawn(port.host.read(offset, 4) if "r" in late else port.host.write(offset, bytes(4)))
            port.wait(40)
            channel.pause, started = False, now()
            while not done.done():
                port.wait(1)
            pace[f"{state} registers, after a late {late}"] = now() - started

    bench.check(jobs[1], access)
    queue, edges = [Queued(job) for job in through_every_unit(rng, 1, 33, table)], _count_edges(bench)
    pace["a queue"] = check_queue(bench, queue).cycles
    pace |= {f"edges of {path}": count for path, count in sorted(edges.items())}

    recorded, new = json.loads(_PACE.read_text()), Path(_PACE.name).absolute()
    new.write_text(json.dumps(pace, indent=2) + "\n")
    changed = {name: (recorded.get(name), pace[name]) for name in pace if recorded.get(name) != pace[name]}
    assert pace == recorded, f"cycles have changed: {changed}. If they should have, copy {new} to {_PACE}"


@core_test()
def interconnect_may_buffer_and_merge(bench: Bench) -> None:
    """Normal, bufferable, non-secure data."""
    for channel in ("ar", "aw"):
        found = [int(bench.port.dut[f"m_axi_{channel}{name}"].value) for name in ("cache", "prot")]
        assert found == [0b0011, 0b010], channel
    assert bench.port.dut.m_axi_awid.value == 0
