"""Our core behind LiteDRAM's DDR4 controller, as a user's core that the fast simulator can build.

The controller decides when each transfer happens. The data comes from the simulator's memory, which must
be ready at once.
"""

import re
import shutil

from litedram.core.controller import LiteDRAMController
from litedram.core.crossbar import LiteDRAMCrossbar
from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
from litedram.modules import MT40A1G8
from litedram.phy.model import get_sdram_phy_settings
from migen import Module
from migen.fhdl.verilog import convert

from q8mm.simulator.sources import shipped_rtl
from q8mm.simulator.top import CORE_TOP

CLOCK_MHZ = 300  # A quarter of DDR4-2400's clock, so that a beat of 64 bytes is one access.

_REQUESTS = {
    "ar": ("addr", "len", "size", "burst"),
    "aw": ("addr", "len", "size", "burst"),
    "w": ("last",),
}
_ANSWERS = ("r", "b")


def write_core_behind_litedram(folder):
    """Returns the file list."""
    rtl = shutil.copytree(shipped_rtl(), folder / "rtl")
    top = rtl / f"{CORE_TOP}.sv"
    text = top.read_text()
    top.write_text(text.replace(f"module {CORE_TOP}", "module inner_core") + _wrapper(text))
    (rtl / "litedram.v").write_text(_controller())
    with (rtl / "q8mm.f").open("a") as files:
        files.write("litedram.v\n")
    return rtl / "q8mm.f"


def _controller():
    clock = CLOCK_MHZ * 1e6
    chip, phy = MT40A1G8(clock, "1:4", speedgrade="2400"), get_sdram_phy_settings("DDR4", 64, clock)
    top, axi = Module(), LiteDRAMAXIPort(data_width=512, address_width=32, id_width=2)
    top.submodules.controller = LiteDRAMController(phy, chip.geom_settings, chip.timing_settings, clock)
    top.submodules.crossbar = LiteDRAMCrossbar(top.controller.interface)
    top.submodules += LiteDRAMAXI2Native(axi, top.crossbar.get_port(), 32, 32)
    ports = set()
    for channel in (*_REQUESTS, *_ANSWERS):
        for field in ("valid", "ready", *_REQUESTS.get(channel, ())):
            signal = getattr(getattr(axi, channel), field)
            signal.name_override = f"port_{channel}{field}"
            ports.add(signal)
    return str(convert(top, ports, name="litedram"))


def _wrapper(core):
    header = re.search(rf"^module {CORE_TOP}.*?^\);", core, re.DOTALL | re.MULTILINE)[0]
    parameters = ", ".join(f".{name}({name})" for name in re.findall(r"parameter [\w ]+ (\w+) =", header))
    lines, inner, controller = [], [], []
    for c, fields in _REQUESTS.items():
        lines += [f"logic {c}valid, {c}ready;", f"assign m_axi_{c}valid = {c}valid && {c}ready;"]
        inner += [f".m_axi_{c}valid({c}valid)", f".m_axi_{c}ready({c}ready)"]
        controller += [f".port_{c}valid({c}valid)", f".port_{c}ready({c}ready)"]
        controller += [f".port_{c}{field}(m_axi_{c}{field})" for field in fields]
    for c in _ANSWERS:
        lines += [f"logic {c}valid, {c}ready;", f"assign m_axi_{c}ready = {c}valid && {c}ready;"]
        inner += [f".m_axi_{c}valid(m_axi_{c}valid && {c}valid)", f".m_axi_{c}ready({c}ready)"]
        controller += [f".port_{c}valid({c}valid)", f".port_{c}ready(m_axi_{c}valid && {c}ready)"]
    lines.append(f"inner_core #({parameters}) u_core ({', '.join(inner)}, .*);")
    lines.append(f"litedram u_dram ({', '.join(controller)}, .sys_clk(clk_i), .sys_rst(!rst_ni));")
    return "\n".join((header, *lines, "endmodule\n"))
