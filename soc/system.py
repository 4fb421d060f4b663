"""The system in LiteX: a RISC-V CPU, a UART, LiteDRAM and the core, on a ULX3S with an ECP5-85k."""

import re
from pathlib import Path
from typing import Any

from litedram.frontend.axi import LiteDRAMAXI2Native
from litedram.init import get_sdram_phy_c_header
from litex.soc.integration import export
from litex.soc.integration.soc import SoCRegion
from litex.soc.interconnect.axi import AXIInterface, AXILiteInterface
from litex_boards.targets.radiona_ulx3s import BaseSoC
from migen import ClockSignal, Instance, ResetSignal, Signal

from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources
from q8mm.simulator.top import CORE_TOP
from q8mm.synth.export import plain_verilog
from q8mm.tools.paths import build_folder

NAME = "q8mm_soc"
CLOCK_MHZ = 50
BAUD = 115_200
ROM_BYTES = 64 << 10
CORE = get_config("tiny,rows=1,bus_bytes=4,features=queue")
"""The SDRAM gives two bytes a cycle, so a larger core would only wait."""

_REGISTERS = SoCRegion(origin=0x8000_0000, size=2048, cached=False)

# The payload of each AXI4-Lite channel, and what AXI4 adds to it.
_LITE = {"aw": "addr", "w": "data strb", "b": "resp", "ar": "addr", "r": "data resp"}
_MORE = {"aw": "id len size burst", "w": "last", "b": "id", "ar": "id len size burst", "r": "id last"}


def make_system() -> Any:
    # With no cache in the CPU or before the SDRAM, the firmware has none to clean.
    soc = BaseSoC(
        device="LFE5U-85F",
        sys_clk_freq=CLOCK_MHZ * 1e6,
        cpu_type="vexriscv",
        cpu_variant="minimal",
        l2_size=0,
        integrated_rom_size=ROM_BYTES,
        uart_baudrate=BAUD,
        with_timer=False,
        with_led_chaser=False,
    )
    # LiteDRAM would start to refresh at once, but the SDRAM must be left alone until it is initialised.
    soc.sdram.dfii._control.storage.reset = 0

    registers = AXILiteInterface(data_width=32, address_width=32)
    soc.bus.add_slave("q8mm", registers, _REGISTERS)
    bits = 8 * CORE.bus_bytes
    memory = AXIInterface(data_width=bits, address_width=48, id_width=2)
    soc.submodules += LiteDRAMAXI2Native(memory, soc.sdram.crossbar.get_port(data_width=bits))
    interrupt = Signal()
    soc.irq.add("q8mm")
    soc.comb += soc.cpu.interrupt[soc.irq.locs["q8mm"]].eq(interrupt)
    soc.specials += Instance(
        CORE_TOP,
        i_clk_i=ClockSignal(),
        i_rst_ni=~ResetSignal(),
        i_test_en_i=0,
        o_irq_o=interrupt,
        i_s_axil_awprot=0,
        i_s_axil_arprot=0,
        **_ports("s_axil", registers, _LITE, master=False),
        **_ports("m_axi", memory, {name: f"{_LITE[name]} {_MORE[name]}" for name in _LITE}, master=True),
    )
    soc.finalize()
    return soc


def _ports(prefix: str, bus: Any, channels: dict[str, str], *, master: bool) -> dict[str, Any]:
    ports = {}
    for channel, payload in channels.items():
        sends = master == (channel not in ("b", "r"))
        for name in ("valid", "ready", *payload.split()):
            direction = "o" if sends != (name == "ready") else "i"
            ports[f"{direction}_{prefix}_{channel}{name}"] = getattr(getattr(bus, channel), name)
    return ports


def headers(soc: Any) -> dict[str, str]:
    """What the firmware must know of the system."""
    timing = soc.sdram.controller.settings
    return {
        "generated/csr.h": export.get_csr_header(
            soc.csr_regions, soc.constants, soc.mem_regions["csr"].origin
        ),
        "generated/mem.h": export.get_mem_header(soc.mem_regions),
        "generated/soc.h": export.get_soc_header(soc.constants),
        "generated/sdram_phy.h": get_sdram_phy_c_header(timing.phy, timing.timing, timing.geom),
        "regions.ld": export.get_linker_regions(soc.mem_regions),
    }


def gateware(soc: Any, rom: list[int]) -> dict[str, bytes]:
    """The files that are both simulated and synthesised: Verilog, the ROM's words, and the pins."""
    soc.init_rom("rom", rom)
    with build_folder() as folder:
        soc.build(build_dir=str(folder), build_name=NAME, run=False)
        paths = {*folder.glob("*.init"), folder / f"{NAME}.lpf"}
        paths |= {folder / source for source, *_ in soc.platform.sources}
        files = {Path(path).name: path.read_bytes() for path in sorted(paths)}
    # Without its dated comments, the same system finds its builds in the cache.
    top = re.sub(rb"(?m)^//.*\n", b"", files[f"{NAME}.v"])
    # LiteX declares the data pins as inputs and leaves their direction to the I/O cells. Verilator would not.
    top = re.sub(rb"input(?= +wire +\S+ sdram_dq,)", b"inout", top)
    return files | {f"{NAME}.v": top, f"{CORE_TOP}.v": plain_verilog(CORE, read_sources()).encode()}
