"""The register map, as the generated description has it: resets, access modes, strobes and the interrupt."""

from dataclasses import replace

from cocotb.triggers import RisingEdge, gather
from cocotbext.axi import AxiResp

from q8mm.device import regmap
from q8mm.device.register import Register
from q8mm.simulator.config import MODES, get_config
from q8mm_tb.env.bench import MORE_FORMATS, Bench, core_test
from q8mm_tb.env.port import CHANNELS
from q8mm_tb.env.stimulus import QUICK, Traffic

_ONES = 0xFFFF_FFFF
_SLEEP_CYCLES = 24  # Longer than the registers stay awake.


def _mask(register: Register, access: str) -> int:
    return sum(field.mask for field in register.fields.values() if field.access == access)


# The first release's map lacks these, and all that a descriptor has from `after` on.
_WITH_MORE_FORMATS = (
    *(regmap.FORMATS_LO, regmap.FORMATS_HI, regmap.JOBS_DONE),
    *(regmap.QUEUE_ADDR_LO, regmap.QUEUE_ADDR_HI, regmap.QUEUE_COUNT),
    *(it for it in regmap.ALL if regmap.AFTER.offset <= it.offset < regmap.DESCRIPTOR.stop),
)


def _registers(bench: Bench) -> list[Register]:
    if MORE_FORMATS in bench.has:
        return list(regmap.ALL)
    mode = Register("mode", regmap.MODE.offset, *(regmap.MODE.fields[name] for name in MODES))
    return [mode if it is regmap.MODE else it for it in regmap.ALL if it not in _WITH_MORE_FORMATS]


def _writable(bench: Bench) -> list[Register]:
    return [register for register in _registers(bench) if _mask(register, "rw")]


def _snapshot(bench: Bench) -> dict[str, int]:
    return {register.name: bench.port.read_register(register.offset) for register in _registers(bench)}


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
    identity = (regmap.GEOMETRY, regmap.TILING, regmap.CAPABILITY, regmap.FORMATS_LO, regmap.FORMATS_HI)
    for register in set(_registers(bench)).difference(identity):
        wanted = register.pack(**{name: field.reset or 0 for name, field in register.fields.items()})
        assert at_first[register.name] == wanted, register.name
    assert not bench.port.dut.irq_o.value

    bench.check(bench.job(2, 3, 32))
    _scramble(bench, _writable(bench))
    bench.port.reset()
    assert _snapshot(bench) == at_first


@core_test()
def identity_follows_parameters(bench: Bench) -> None:
    assert bench.config.bus_bytes == bench.memory.bus_bytes
    if MORE_FORMATS in bench.has:
        low = bench.driver.read(regmap.FORMATS_LO)["value"]
        assert bench.driver.read(regmap.CAPABILITY)["formats"] == low & 0xFFFF
    asked, built = get_config().parameters, bench.config.parameters
    for name in asked.keys() & bench.parameters.keys():
        assert built.get(name) == asked[name], name


@core_test()
def access_modes(bench: Bench) -> None:
    """Each bit of each register keeps a write or ignores it, and no write reaches another register."""
    wanted = _snapshot(bench)
    for word in (_ONES, 0):
        for register in _registers(bench):
            bench.port.write_register(register.offset, word & ~_mask(register, "wo"))
            kept = _mask(register, "rw")
            wanted[register.name] = wanted[register.name] & ~kept | word & kept
        assert _snapshot(bench) == wanted
    wanted |= _scramble(bench, _writable(bench))
    assert _snapshot(bench) == wanted


@core_test()
def byte_strobes(bench: Bench) -> None:
    """The other lanes carry the opposite of what the register holds."""
    wanted = _scramble(bench, _writable(bench))
    for register in _writable(bench):
        for strobe in (first := int(bench.rng.integers(1, 15)), 15 - first):
            assert (
                bench.port.write_lanes(register.offset, _ONES - wanted[register.name], strobe) == AxiResp.OKAY
            )
            lanes = sum(0xFF << 8 * lane for lane in range(4) if strobe >> lane & 1)
            wanted[register.name] ^= lanes & _mask(register, "rw")
            assert bench.port.read_register(register.offset) == wanted[register.name], register.name


@core_test(needs=[MORE_FORMATS])
def writes_with_no_strobe(bench: Bench) -> None:
    """A converter from a wider bus sends them to the word beside the one that is meant."""
    bench.set_traffic(QUICK)
    with bench.driver.placed(bench.job(1, 1, 32)) as (descriptor, _):
        bench.driver.start(descriptor)
        bench.driver.wait(descriptor)
    _scramble(bench, _writable(bench))
    before = _snapshot(bench)
    for offset in sorted({register.offset ^ beside for register in regmap.ALL for beside in (0, 4)}):
        assert bench.port.write_lanes(offset, _ONES, 0) == AxiResp.OKAY, hex(offset)
    # Nor does a command act from a lane without its strobe.
    for register in (regmap.CONTROL, regmap.STATUS):
        assert bench.port.write_lanes(register.offset, _ONES, 0b1110) == AxiResp.OKAY
    assert _snapshot(bench) == before


@core_test(needs=[MORE_FORMATS])
def reads_pass_a_waiting_response(bench: Bench) -> None:
    """A master may raise BREADY only once its read has completed."""
    port = bench.port
    port.channels["lite_b"].pause = True
    write = port.spawn(port.host.write_dword(regmap.M.offset, 77))
    port.wait(20)
    for _ in range(3):
        assert (port.dut.s_axil_bvalid.value, port.dut.s_axil_bready.value) == (1, 0)
        assert port.read_register(regmap.M.offset) == 77
    port.channels["lite_b"].pause = False
    port.wait(5)
    assert write.done()


@core_test(needs=[MORE_FORMATS], late=["lite_aw", "lite_w"])
def reads_pass_half_a_write(bench: Bench, late: str) -> None:
    """A read does not wait for a write whose address or data has yet to come."""
    port = bench.port
    port.write_register(regmap.M.offset, 76)
    port.channels[late].pause = True
    write = port.spawn(port.host.write_dword(regmap.M.offset, 77))
    port.wait(20)
    assert port.read_register(regmap.M.offset) == 76
    port.channels[late].pause = False
    port.wait(20)
    assert write.done()
    assert port.read_register(regmap.M.offset) == 77


@core_test(needs=[MORE_FORMATS], late=["none", "lite_aw", "lite_w"])
def cycles_run_from_the_start_write_to_the_interrupt(bench: Bench, late: str) -> None:
    """From the edge of that write's last handshake to the first edge that finds the interrupt raised."""
    dut = bench.port.dut

    async def measure() -> int:
        cycles = 0
        while True:
            await RisingEdge(dut.clk_i)
            cycles += 1
            if dut.irq_o.value:
                return cycles
            if any(
                dut[f"s_axil_{name}valid"].value and dut[f"s_axil_{name}ready"].value for name in ("aw", "w")
            ):
                cycles = 0

    bench.set_traffic(replace(QUICK, stalls={} if late == "none" else {late: 0.8}))
    for m in (2, 0):
        with bench.driver.placed(bench.job(m, 3, 64)) as (descriptor, _):
            measured = bench.port.spawn(measure())
            bench.driver.start(descriptor)
            bench.driver.wait(descriptor)
            assert bench.driver.finish().cycles == measured.result()


@core_test()
def unmapped_addresses(bench: Bench) -> None:
    port, before = bench.port, _snapshot(bench)
    mapped = {*(register.offset for register in _registers(bench)), *regmap.TABLE}
    for offset in sorted(set(range(0, 1 << len(port.dut.s_axil_araddr), 4)) - mapped):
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
    host, read, written = bench.port.host, _writable(bench)[::2], _writable(bench)[1::2]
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
        written = _scramble(
            bench, [register for register in _writable(bench) if register is not regmap.IRQ_ENABLE]
        )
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


@core_test()
def only_its_own_write_clears_done(bench: Bench) -> None:
    with bench.driver.placed(bench.job(1, 1, 32)) as (descriptor, _):
        bench.driver.start(descriptor)
        bench.driver.wait(descriptor)
    for register in _registers(bench):
        if register is not regmap.STATUS:
            bench.port.write_register(register.offset, _ONES & ~_mask(register, "wo"))
    _snapshot(bench)
    assert bench.driver.read(regmap.STATUS) == {"busy": 0, "done": 1, "error": 0}
