"""Jobs that end early: bad registers, bus errors, aborts and resets. A clean job follows each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from cocotbext.axi import AxiResp

from q8mm.device import regmap
from q8mm.device.driver import Descriptor, Matrix
from q8mm.device.job import MAX_SIZE, OUTPUT_FORMATS, Job, features_of
from q8mm.formats import FORMATS
from q8mm.simulator.config import LANE_VALUES, MODES
from q8mm_tb.env.bench import MORE_FORMATS, Bench, core_test
from q8mm_tb.env.features import through_every_unit
from q8mm_tb.env.port import MEMORY_CHANNELS
from q8mm_tb.env.stimulus import QUICK, Place, Traffic, pick, weight_alignment

_MODES = ((), ("sparse", "sums", "add", "relu", "quantize"), ("sparse", "bias"))
_ADDRESS_LIMIT = 1 << 48
_GOOD = Descriptor(2, 3, 64, FORMATS["q8_0"].ggml_type, Matrix(0, 68), Matrix(0, 68), Matrix(0, 12))
_BUSY_TRAFFIC = Traffic(dict.fromkeys(MEMORY_CHANNELS, 0.3), read_latency=10, write_latency=10)


def _refusal(bench: Bench, **changes: Any) -> str:
    """How a job ends whose descriptor has these fields changed. No memory is attached for it to touch."""
    bench.driver.start(replace(_GOOD, **changes))
    return bench.ending(_GOOD)


@contextmanager
def _doomed_job(bench: Bench, features: Sequence[str]) -> Iterator[Descriptor]:
    """A job that is started and will not finish, and after it one that must."""
    bench.set_traffic(_BUSY_TRAFFIC)
    format = "q8_0" if "sparse" in features else pick(bench.rng, bench.config.formats)
    job = bench.featured(bench.job(4 * bench.config.cols, 96, 64, format), features)
    with bench.placed(job, {"w": Place(4, 2), "y": Place(0xF04, 4)}) as (descriptor, _):
        bench.driver.start(descriptor)
        yield descriptor
    bench.set_traffic(QUICK)
    bench.check(bench.featured(bench.job(3, 32 if features else 5, 64), features))


@core_test()
def bad_sizes(bench: Bench) -> None:
    bad = [("k", 48), ("k", 1), ("k", MAX_SIZE + LANE_VALUES), ("m", MAX_SIZE + 1), ("n", MAX_SIZE + 1)]
    # These agree with a legal size, or with the limit, in their low bits.
    bad += [(name, 1 << power | LANE_VALUES) for name, power in zip(cycle("mnk"), range(20, 32))]
    bad += [(name, 1 << 31 | low) for name in "mnk" for low in (0, MAX_SIZE)]
    for name, size in bad:
        assert _refusal(bench, **{name: size}) == "bad_size", f"{name} = {size}"
    for spec in map(FORMATS.__getitem__, bench.config.formats):
        for k in (spec.block // 2, spec.block + spec.block // 8):
            assert _refusal(bench, k=k, ggml_type=spec.ggml_type) == "bad_size", (spec, k)
    bench.check(bench.job(2, 3, 64))


@core_test()
def largest_sizes(bench: Bench) -> None:
    """2^20 is legal. With another size at 0, the job is over at once."""
    assert _refusal(bench, m=MAX_SIZE, n=0, k=MAX_SIZE) == "none"
    assert _refusal(bench, m=0, n=MAX_SIZE) == "none"


@core_test(matrix=["w", "x", "y"])
def bad_addresses(bench: Bench, matrix: str) -> None:
    odd = (1, 2) if matrix == "y" else (1,)
    for address, stride in [
        *((1 << power, 0) for power in {48, 63, *range(48 + "wxy".index(matrix), 64, 3)}),
        *((by, 0) for by in odd),
        *((0, by) for by in odd),
    ]:
        bad = Matrix(address, getattr(_GOOD, matrix).stride + stride)
        assert _refusal(bench, **{matrix: bad}) == "bad_address", bad
    bench.check(bench.job(2, 3, 64))


@core_test()
def odd_addresses(bench: Bench) -> None:
    """Only weights whose blocks have an odd size may have one."""
    for format in bench.config.formats:
        for name in "wx" if weight_alignment(format) == 2 else "x":
            changes = {"k": 256, "ggml_type": FORMATS[format].ggml_type, name: Matrix(1, 0)}
            assert _refusal(bench, **changes) == "bad_address", (format, name)


@core_test()
def bad_formats(bench: Bench) -> None:
    known = {FORMATS[name].ggml_type for name in bench.config.formats}
    for code in sorted({*range(17), 20, 39, 40, *(8 + (1 << power) for power in range(4, 32))} - known):
        assert _refusal(bench, ggml_type=code) == "bad_format", code
    bench.check(bench.job(2, 3, 64))


@core_test()
def bad_modes(bench: Bench) -> None:
    config = bench.config
    for missing in sorted(set(MODES) - set(config.features)):
        assert _refusal(bench, n=32, mode=(missing,)) == "bad_mode", missing
    for n in (1, 16, 33):
        assert _refusal(bench, n=n, mode=("quantize",)) == "bad_mode", n
    for format in config.formats[1:]:
        code = FORMATS[format].ggml_type
        assert _refusal(bench, k=256, ggml_type=code, mode=("sparse",)) == "bad_mode", format
    bench.check(bench.job(2, 3, 64))


@core_test(needs=[MORE_FORMATS])
def modes_that_contradict(bench: Bench) -> None:
    """And each field of `mode` on a core that lacks its feature."""
    good: dict[str, Any] = {"m": 0, "n": 256, "k": 0}  # So that what is legal ends at once.
    cases: list[dict[str, Any]] = [
        *({"mode": pair} for pair in (("stream", "sums"), ("stream", "sparse"))),
        *({"mode": pair} for pair in (("add", "scale"), ("lookup", "exp"))),
        {"mode": ("addend_column", "mul")},
        {"mode": ("factor_column", "add")},
        {"mode": ("stream",), "k": 32},
        {"reduce": 1},
        {"mode": ("stream", "quantize"), "reduce": 1},
        {"mode": ("stream",), "reduce": 7},
        {"y_format": 1},
        {"mode": ("stream", "quantize"), "y_format": 3},
        {"mode": ("quantize",), "y_format": 2},
        {"mode": ("stream", "quantize"), "y_format": 2, "n": 288},
    ]
    for changes in cases:
        assert _refusal(bench, **good | changes) == "bad_mode", changes
    row, column = np.ones((1, 256), np.float32), np.ones((1, 1), np.float32)
    stages: list[dict[str, Any]] = [{}, {"exp": True}, {"reduce": "max"}, {"scale": row}, {"factor": row}]
    stages += [{"addend": column}, *({"quantize": True, "y_format": name} for name in OUTPUT_FORMATS)]
    for job in (Job.streaming(row, **each) for each in stages):
        with bench.driver.placed(job) as (descriptor, _):
            bench.driver.start(replace(descriptor, m=0))
            assert bench.ending() == ("none" if bench.can_run(job) else "bad_mode"), job.mode


@core_test(needs=["sparse", "sums", "add", "quantize", "mul", "floats", "rows"])
def bad_addresses_of_features(bench: Bench) -> None:
    """A matrix is judged only if the job uses it."""
    floats = (Matrix(2, 0), Matrix(0, 2), Matrix(1, 0), Matrix(_ADDRESS_LIMIT, 0), Matrix(1 << 63, 0))
    cases = {
        "sparse": ("w", floats[:1]),
        "sums": ("sums", floats),
        "add": ("addend", floats),
        "quantize": ("y", floats[2:]),
        "mul": ("factor", floats),
        "stream": ("sums", floats),
        "scale": ("addend", floats),
    }
    for field, (name, matrices) in cases.items():
        for bad in matrices if bench.has.issuperset(features_of([field])) else ():
            assert _refusal(bench, n=32, k=0, mode=(field,), **{name: bad}) == "bad_address", (name, bad)
    bench.check(bench.job(2, 3, 64))


@core_test(channel=["r", "b"], response=["SLVERR", "DECERR"])
def bus_errors(bench: Bench, channel: str, response: str) -> None:
    for features in _MODES[:2]:
        with _doomed_job(bench, features) as descriptor:
            count = bench.memory.transfers[channel] + int(bench.rng.integers(1, 40 if channel == "r" else 5))
            bench.memory.errors[channel, count] = AxiResp[response]
            assert bench.ending(descriptor) == {"r": "read_error", "b": "write_error"}[channel]


@core_test(channel=["r", "b"])
def error_on_the_last_response(bench: Bench, channel: str) -> None:
    """It comes just as the job would be done."""
    bench.set_traffic(QUICK)
    job, before = bench.job(1, 1, 32), bench.memory.transfers[channel]
    bench.check(job)
    bench.memory.errors[channel, 2 * bench.memory.transfers[channel] - before] = AxiResp.SLVERR
    with bench.driver.placed(job) as (descriptor, _):
        bench.driver.start(descriptor)
        assert bench.ending(descriptor) == {"r": "read_error", "b": "write_error"}[channel]


@core_test(channel=["r", "w"])
def abort(bench: Bench, channel: str) -> None:
    """Bursts under way are finished, and the rest of the job is not."""
    for features in _MODES:
        with _doomed_job(bench, features) as descriptor:
            bench.run_until(channel, int(bench.rng.integers(1, 8)))
            bench.driver.abort()
            assert bench.ending(descriptor) == "aborted"
            assert bench.memory.store.first_unwritten() is not None


@core_test()
def abort_in_mid_row(bench: Bench) -> None:
    """With a K of 0 and slow writes, a burst's data is nearly always half sent. The rest must follow."""
    bench.set_traffic(replace(QUICK, stalls={"w": 0.7}))
    for beats in range(1, 9):
        with bench.placed(bench.job(64, 32, 0), {"y": Place(4)}) as (descriptor, _):
            bench.driver.start(descriptor)
            bench.run_until("w", beats)
            bench.driver.abort()
            assert bench.ending(descriptor) == "aborted"
    bench.check(bench.job(2, 3, 64))


@core_test()
def abort_while_idle(bench: Bench) -> None:
    bench.driver.abort()
    assert bench.driver.read(regmap.STATUS) == {"busy": 0, "done": 0, "error": 0}
    bench.check(bench.job(2, 3, 64))


@core_test(channel=["r", "w"])
def reset_in_mid_job(bench: Bench, channel: str) -> None:
    for features in _MODES:
        with _doomed_job(bench, features):
            bench.run_until(channel, int(bench.rng.integers(1, 8)))
            bench.port.reset()
            assert bench.driver.read(regmap.STATUS) == {"busy": 0, "done": 0, "error": 0}


@core_test()
def reset_at_full_flow(bench: Bench) -> None:
    """In eight cycles in a row, so that each stage of each pipeline is caught with something in it."""
    bench.set_traffic(QUICK)
    longs = through_every_unit(bench.rng, max(bench.config.cols, 4), 160, bench.table)
    for long, short in zip(longs, through_every_unit(bench.rng, 1, 2, bench.table), strict=True):
        for pause in range(1, 9) if bench.can_run(long) else ():
            with bench.driver.placed(long) as (descriptor, _):
                bench.driver.start(descriptor)
                bench.run_until("w", 1)
                bench.port.wait(pause)
                bench.port.reset()
            bench.check(short)
