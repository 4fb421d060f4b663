"""The aligner, the bus engines and the clock gate alone, on inputs that the core seldom or never makes."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import cocotb
from cocotb.triggers import ClockCycles, FallingEdge, RisingEdge, Timer
from numpy.random import Generator

from q8mm.formats import FORMATS
from q8mm.simulator.config import WEIGHT_FORMATS
from q8mm_tb.env.bench import seeded_generator
from q8mm_tb.env.clock import start_in_reset
from q8mm_tb.env.stimulus import pick
from q8mm_tb.env.store import PAGE

Item = dict[str, int]

_STALLS = [0.0, 0.6]
_READIES = ("ar_ready", "aw_ready", "w_ready")


async def _reset(dut: Any) -> None:
    for name in (
        "run_valid",
        "beat_valid",
        "range_valid",
        "retire",
        "piece_valid",
        "b_valid",
        *_READIES,
    ):
        dut[name].value = 0
    start_in_reset(dut)
    await ClockCycles(dut.clk_i, 2)
    dut.rst_ni.value = 1


async def _send(dut: Any, channel: str, items: Iterable[Item], rng: Generator, stall: float) -> None:
    valid, ready = dut[f"{channel}_valid"], getattr(dut, f"{channel}_ready", None)
    for item in items:
        while rng.random() < stall:
            await RisingEdge(dut.clk_i)
        for name, value in item.items():
            dut[f"{channel}_{name}"].value = value
        valid.value = 1
        await RisingEdge(dut.clk_i)
        while ready is not None and not ready.value:
            await RisingEdge(dut.clk_i)
        valid.value = 0


async def _take(dut: Any, channel: str, names: str, rng: Generator, stall: float) -> list[int]:
    """The named fields of the channel's next transfer."""
    valid, ready = dut[f"{channel}_valid"], dut[f"{channel}_ready"]
    while True:
        ready.value = willing = bool(rng.random() >= stall)
        await RisingEdge(dut.clk_i)
        if willing and valid.value:
            ready.value = 0
            return [int(dut[f"{channel}_{name}"].value) for name in names.split()]


async def _take_burst(dut: Any, channel: str, rng: Generator, stall: float) -> range:
    """The addresses of its beats."""
    bus = len(dut.w_strobe)
    address, length = await _take(dut, channel, "addr len", rng, stall)
    assert address % PAGE + (length + 1) * bus <= PAGE, f"{length + 1} beats at {address:#x} cross 4 KiB"
    return range(address, address + (length + 1) * bus, bus)


def _address_near_a_page(rng: Generator, reach: int) -> int:
    return int(rng.integers(16, 1 << 35)) * PAGE - int(rng.integers(reach)) // 2 * 2


@cocotb.test(timeout_time=1, timeout_unit="ms")
@cocotb.parametrize(format=WEIGHT_FORMATS, stall=_STALLS)
async def aligner(dut: Any, format: str, stall: float) -> None:
    """Runs of blocks of two sizes, from every offset in a beat."""
    rng, bus = seeded_generator(f"aligner{format}{stall}"), len(dut.w_strobe)
    specs = FORMATS[format], FORMATS[format].activation
    runs, beats, wanted = [], [], deque[tuple[int, int, bytes]]()
    row = 0
    for start in rng.permutation([*range(bus)] * (1 + 16 // bus)).tolist():
        if row == 0:
            spec, blocks = specs[rng.integers(2)], int(rng.integers(1, 5))
        size, rows, last = spec.block_bytes, int(rng.integers(1, 4)), int(rng.integers(2))
        data = rng.bytes(-(-(start + rows * blocks * size) // bus) * bus)
        runs.append(
            {
                "start": start,
                "last_row": row + rows - 1,
                "blocks": blocks,
                "format": spec.ggml_type,
                "last": last,
            }
        )
        beats += [{"data": int.from_bytes(data[at : at + bus], "little")} for at in range(0, len(data), bus)]
        for index in range(rows * blocks):
            wanted.append((row + index // blocks, index % blocks, data[start + index * size :][:size]))
        row = 0 if last else row + rows

    await _reset(dut)
    cocotb.start_soon(_send(dut, "run", runs, rng, 0))
    await ClockCycles(dut.clk_i, 4)  # Each run is described before its first beat.
    cocotb.start_soon(_send(dut, "beat", beats, rng, stall))
    width = len(dut.block_valid)
    while wanted:
        await RisingEdge(dut.clk_i)
        valid = int(dut.block_valid.value)
        assert valid & (valid + 1) == 0, "valid is no thermometer code"
        for lane in range(valid.bit_length()):
            at_row, at_block, raw = (
                _lane(dut[f"block_{name}"], lane, width) for name in ("row", "index", "data")
            )
            block = raw[-len(wanted[0][2]) :]
            assert (
                int.from_bytes(at_row, "little"),
                int.from_bytes(at_block, "little"),
                block,
            ) == wanted.popleft()


def _lane(signal: Any, lane: int, lanes: int) -> bytes:
    size = len(signal) // 8 // lanes
    return int(signal.value).to_bytes(size * lanes, "little")[lane * size :][:size]


@cocotb.test(timeout_time=1, timeout_unit="ms")
@cocotb.parametrize(stall=_STALLS)
async def read_bursts(dut: Any, stall: float) -> None:
    """Addresses of full width, and ranges from two bytes to hundreds of pages."""
    rng, bus = seeded_generator(f"bursts{stall}"), len(dut.w_strobe)
    sizes = [2 * int(rng.integers(1, pick(rng, (2, 40, 400, 2 * PAGE)))) for _ in range(150)]
    ranges = [
        {"id": int(rng.integers(4)), "addr": _address_near_a_page(rng, pick(rng, (80, PAGE))), "bytes": n}
        for n in (*sizes, 1_200_000)
    ]
    await _reset(dut)
    cocotb.start_soon(_send(dut, "range", ranges, rng, stall))
    for each in ranges:
        wanted = range(each["addr"] // bus * bus, each["addr"] + each["bytes"], bus)
        while wanted:
            dut.retire.value = 0
            burst = await _take_burst(dut, "ar", rng, stall)
            assert burst == wanted[: len(burst)]
            assert dut.ar_id.value == each["id"]
            assert not dut.reader_quiet.value
            wanted = wanted[len(burst) :]
            dut.retire.value = 1
            await RisingEdge(dut.clk_i)
    dut.retire.value = 0
    await ClockCycles(dut.clk_i, 4)
    assert dut.reader_quiet.value
    assert not dut.ar_valid.value


def _pieces(segments: dict[int, bytes], bus: int) -> Iterator[Item]:
    for address, data in segments.items():
        for at in range(0, len(data), bus):
            piece = data[at : at + bus]
            yield {
                "addr": address,
                "bytes": len(piece),
                "segment_bytes": len(data),
                "first": at == 0,
                "last": at + bus >= len(data),
                "data": int.from_bytes(piece.ljust(bus, b"\xa5"), "little"),
            }


@cocotb.test(timeout_time=1, timeout_unit="ms")
@cocotb.parametrize(stall=_STALLS)
async def writer(dut: Any, stall: float) -> None:
    """Segments of any even size at any even address: each byte is written once, and no other."""
    rng, bus = seeded_generator(f"writer{stall}"), len(dut.w_strobe)
    segments = {_address_near_a_page(rng, 200): rng.bytes(2 * int(rng.integers(1, 65))) for _ in range(60)}
    wanted = {address + at: byte for address, data in segments.items() for at, byte in enumerate(data)}
    await _reset(dut)
    cocotb.start_soon(_send(dut, "piece", _pieces(segments, bus), rng, stall))
    while wanted:
        burst = await _take_burst(dut, "aw", rng, stall)
        for address in burst:
            data, strobe, last = await _take(dut, "w", "data strobe last", rng, stall)
            assert last == (address == burst[-1])
            for lane, byte in enumerate(data.to_bytes(bus, "little")):
                if strobe >> lane & 1:
                    assert wanted.pop(address + lane, None) == byte, f"at {address + lane:#x}"
                else:
                    assert byte == 0, "a lane with no strobe could carry X from an unwritten buffer"
        assert not dut.writer_quiet.value
        await _send(dut, "b", [{}], rng, stall)
    await ClockCycles(dut.clk_i, 4)
    assert dut.writer_quiet.value


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def clock_gate(dut: Any) -> None:
    """The enables change in both phases. Each pulse is whole, and follows their values just before it."""
    rng = seeded_generator("gate")
    await _reset(dut)

    async def wiggle(wanted: bool) -> bool:
        for _ in range(3):
            enables = (rng.random(2) < 0.3).tolist()
            dut.gate_en.value, dut.gate_test_en.value = enables
            await Timer(1, "step")
            assert dut.gated_clk.value == wanted
        return any(enables)

    for _ in range(200):
        await FallingEdge(dut.clk_i)
        await Timer(1, "step")
        enabled = await wiggle(False)
        await RisingEdge(dut.clk_i)
        await Timer(1, "step")
        await wiggle(enabled)
