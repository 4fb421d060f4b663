"""The register map, as the generated description has it: resets, access modes, strobes and the interrupt."""

import os
from dataclasses import replace

from cocotb.triggers import gather
from cocotbext.axi import AxiResp

from q8mm.device import regmap
from q8mm.device.register import Register
from q8mm.simulator.config import get_config
from q8mm_tb.env.bench import Bench, core_test
from q8mm_tb.env.port import CHANNELS
from q8mm_tb.env.stimulus import QUICK, Traffic

_ONES = 0xFFFF_FFFF
_SLEEP_CYCLES = 24  # Longer than the registers stay awake.


def _mask(register: Register, access: str) -> int:
    return sum(field.mask for field in register.fields.values() if field.access == access)


_WRITABLE = [register for register in regmap.ALL if _mask(register, "rw")]


def _snapshot(bench: Bench) -> dict[str, int]:
    return {register.name: bench.port.read_register(register.offset) for register in regmap.ALL}


def _scramble(bench: Bench, registers: list[Register]) -> dict[str, int]:
    """Write random words, and tell what the registers should then hold."""
    written = {}
    for register in registers:
        word = int(bench.rng.integers(_ONES + 1))
        bench.port.write_register(register.offset, word)
        written[register.name] = word & _mask(register, "rw")
    return written


@core_test()
def reset_values(bench: Bench) -> None:
    at_first = _snapshot(bench)
    identity = (regmap.GEOMETRY, regmap.TILING, regmap.CAPABILITY)
    for register in set(regmap.ALL).difference(identity):
        wanted = register.pack(**{name: field.reset or 0 for name, field in register.fields.items()})
        assert at_first[register.name] == wanted, register.name
    assert not bench.port.dut.irq_o.value

    bench.check(bench.job(2, 3, 32))
    _scramble(bench, _WRITABLE)
    bench.port.reset()
    assert _snapshot(bench) == at_first


@core_test()
def identity_follows_parameters(bench: Bench) -> None:
    assert bench.config.bus_bytes == bench.memory.bus_bytes
    asked, built = get_config().parameters, bench.config.parameters
    for name in asked.keys() & os.environ["Q8MM_TB_PARAMETERS"].split(","):  # A user's core may have none.
        assert built.get(name) == asked[name], name


@core_test()
def access_modes(bench: Bench) -> None:
    """Each bit of each register keeps a write or ignores it, and no write reaches another register."""
    wanted = _snapshot(bench)
    for word in (_ONES, 0):
        for register in regmap.ALL:
            bench.port.write_register(register.offset, word & ~_mask(register, "wo"))
            kept = _mask(register, "rw")
            wanted[register.name] = wanted[register.name] & ~kept | word & kept
        assert _snapshot(bench) == wanted
    wanted |= _scramble(bench, _WRITABLE)
    assert _snapshot(bench) == wanted


@core_test()
def byte_strobes(bench: Bench) -> None:
    wanted = _scramble(bench, _WRITABLE)
    for register in _WRITABLE:
        for lane in bench.rng.permutation(4)[:2].tolist():
            flipped = wanted[register.name] ^ 0xFF << 8 * lane
            bench.port.access(
                bench.port.host.write(register.offset + lane, bytes([flipped >> 8 * lane & 0xFF]))
            )
            wanted[register.name] = flipped & _mask(register, "rw")
            assert bench.port.read_register(register.offset) == wanted[register.name], register.name


@core_test()
def unmapped_addresses(bench: Bench) -> None:
    port, before = bench.port, _snapshot(bench)
    mapped = {*(register.offset for register in regmap.ALL), *regmap.TABLE}
    unmapped = set(range(0, 1 << len(port.dut.s_axil_araddr), 4)) - mapped
    # Those that are one bit away from a register, or next to one, are what a decoder could get wrong.
    near = {register.offset ^ 1 << bit for register in regmap.ALL[::4] for bit in range(2, 11)}
    for offset in sorted(unmapped & (near | {at + step for at in mapped for step in (-4, 4)})):
        assert port.access(port.host.write(offset, b"\xff" * 4)).resp == AxiResp.SLVERR, hex(offset)
        assert port.access(port.host.read(offset, 4)).resp == AxiResp.SLVERR, hex(offset)
    assert _snapshot(bench) == before


@core_test()
def table_reads_as_zero(bench: Bench) -> None:
    """It is write-only, and a read neither hangs nor gives away what the bus last held."""
    port, before = bench.port, _snapshot(bench)
    for offset in (regmap.TABLE[0], regmap.TABLE[-1]):
        port.write_register(offset, _ONES)
        assert port.access(port.host.read(offset, 4)).data == bytes(4)
    assert _snapshot(bench) == before


@core_test(late=["lite_aw", "lite_w"])
def address_and_data_in_either_order(bench: Bench, late: str) -> None:
    bench.set_traffic(replace(QUICK, stalls={late: 0.8}))
    bench.check(bench.job(2, 3, 32))


@core_test(stalled=["none", "lite_a", "lite_aw", "lite_w", "lite_b", "lite_r", "lite"])
def overlapping_transfers(bench: Bench, stalled: str) -> None:
    """Reads and writes at once and back to back, with stalls on the channels whose names start so."""
    bench.set_traffic(Traffic({name: 0.6 for name in CHANNELS if name.startswith(stalled)}))
    host, read, written = bench.port.host, _WRITABLE[::2], _WRITABLE[1::2]
    wanted = _scramble(bench, read)
    wanted |= {r.name: int(bench.rng.integers(_ONES + 1)) & _mask(r, "rw") for r in written}
    answers = bench.port.access(
        gather(
            *(host.read_dword(register.offset) for register in read),
            *(host.write_dword(register.offset, wanted[register.name]) for register in written),
        )
    )
    assert list(answers[: len(read)]) == [wanted[register.name] for register in read]
    assert wanted.items() <= _snapshot(bench).items()


@core_test()
def writes_while_busy(bench: Bench) -> None:
    """The job was latched at its start: neither new job registers nor a second start disturb it."""

    def meddle() -> None:
        written = _scramble(bench, [register for register in _WRITABLE if register is not regmap.IRQ_ENABLE])
        bench.driver.write(regmap.CONTROL, start=1)
        now = _snapshot(bench)
        assert regmap.STATUS.unpack(now["status"]) == {"busy": 1, "done": 0, "error": 0}
        assert written.items() <= now.items()

    bench.set_traffic(Traffic(read_latency=20 * len(regmap.ALL), write_latency=1))
    bench.check(bench.job(3, 35, 64), meddle)


@core_test()
def accesses_at_every_phase_of_sleep(bench: Bench) -> None:
    """In mid-job the registers fall asleep some cycles after an access. The next may come at any moment."""

    def meddle() -> None:
        for pause in range(_SLEEP_CYCLES):
            bench.port.wait(pause)
            bench.port.write_register(regmap.W_SIZE.offset, pause)
            bench.port.wait(pause)
            assert bench.port.read_register(regmap.W_SIZE.offset) == pause
        assert bench.driver.read(regmap.STATUS)["busy"]

    bench.set_traffic(Traffic(read_latency=1500, write_latency=1))
    bench.check(bench.job(1, 1, 32), meddle)


@core_test()
def abort_at_every_phase_of_sleep(bench: Bench) -> None:
    bench.set_traffic(Traffic(read_latency=60, write_latency=1))
    with bench.driver.placed(bench.job(1, 1, 32)) as (descriptor, _):
        bench.driver.start(descriptor)
        for pause in range(_SLEEP_CYCLES):
            bench.port.wait(pause)
            bench.driver.abort()
            assert bench.ending(descriptor) == "aborted", pause
            bench.driver.write(regmap.CONTROL, start=1)
        assert bench.ending(descriptor) == "none"


@core_test()
def interrupt(bench: Bench) -> None:
    driver, port = bench.driver, bench.port
    with driver.placed(bench.job(1, 1, 32)) as (descriptor, _):
        driver.start(descriptor)
        driver.wait(descriptor)
        driver.write(regmap.STATUS, done=0)
        assert driver.read(regmap.STATUS) == {"busy": 0, "done": 1, "error": 0}
        for enabled in (0, 1):
            driver.write(regmap.IRQ_ENABLE, done=enabled)
            assert port.wait(0) == enabled

        driver.write(regmap.CONTROL, start=1)
        assert driver.read(regmap.STATUS) == {"busy": 1, "done": 0, "error": 0}
        driver.wait(descriptor)
        driver.write(regmap.STATUS, done=1)
        assert not port.wait(10)
        assert driver.read(regmap.STATUS) == {"busy": 0, "done": 0, "error": 0}
