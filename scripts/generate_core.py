"""Write rtl/q8mm.core, for FuseSoC, from the file list and the top module."""

import argparse
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from q8mm.simulator.sources import Sources, read_sources
from q8mm.simulator.top import CORE_TOP

ROOT = Path(__file__).resolve().parents[1]
CORE = ROOT / "rtl/q8mm.core"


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing, and fail if it has drifted")
    check = parser.parse_args().check
    text = "\n".join(core_lines(read_sources(ROOT / "rtl/q8mm.f"))) + "\n"
    if not check:
        CORE.write_text(text)
    elif not CORE.exists() or CORE.read_text() != text:
        print("rtl/q8mm.core does not match the RTL: run `make core`", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
