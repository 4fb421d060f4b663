"""Write rtl/q8mm.core, for FuseSoC, from the file list and the top module."""

import re
import sys
import tomllib
from collections.abc import Iterator

from generated import ROOT, update

from q8mm.simulator.sources import Sources, read_sources
from q8mm.simulator.top import CORE_TOP


def core_lines(sources: Sources) -> Iterator[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    top = sources.contents[f"{CORE_TOP}.sv"].decode()
    parameters = re.findall(r"^ *parameter\b[^=]*?(\w+) *=", top, re.MULTILINE)
    yield "CAPI=2:\n# Generated from q8mm.f by `make core`. Do not edit."
    yield f"name: ::q8mm:{project['version']}\ndescription: {project['description']}"
    yield "\nfilesets:\n  rtl:\n    file_type: systemVerilogSource\n    files:"
    included = sorted(sources.contents.keys() - sources.files)
    yield from (f"      - {name}: {{is_include_file: true}}" for name in included)
    yield from (f"      - {name}" for name in sources.files)
    yield "  waivers:\n    file_type: vlt\n    files: [lint.vlt]"
    yield "  smoke:\n    file_type: systemVerilogSource\n    files: [sim/q8mm_smoke.sv]"
    yield "\nparameters:"
    yield "  # Verilator would cut an int to 32 bits, and a real holds all of Formats."
    for name in parameters:
        yield f"  {name}: {{datatype: {'real' if name == 'Formats' else 'int'}, paramtype: vlogparam}}"
    yield f"""
targets:
  default:
    # The flow API sets no flag for its tool, and other tools pass over the waivers.
    filesets: [waivers, rtl]
    toplevel: {CORE_TOP}
  lint:
    filesets: [waivers, rtl]
    toplevel: {CORE_TOP}
    parameters: [{", ".join(parameters)}]
    flow: lint
    flow_options: {{tool: verilator, verilator_options: [-Wall]}}
  sim:
    filesets: [waivers, rtl, smoke]
    toplevel: q8mm_smoke
    parameters: [{", ".join(parameters)}]
    flow: sim
    flow_options: {{tool: verilator, mode: binary, verilator_options: [--assert, -j 0]}}"""


def generate() -> dict[str, str]:
    return {"rtl/q8mm.core": "\n".join(core_lines(read_sources(ROOT / "rtl/q8mm.f"))) + "\n"}


if __name__ == "__main__":
    sys.exit(update(__doc__, generate, "core"))
