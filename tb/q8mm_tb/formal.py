"""Proofs of single modules, for all time, with Yosys and ABC's property-directed reachability.

A proof is a wrapper in hdl/formal/. Its assertions and the cell's own must hold, and each bit of its
`cover_o` must be able to rise, which shows that the wrapper has not constrained the cell into silence.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from q8mm.errors import RtlError
from q8mm.simulator.sources import Sources
from q8mm.tools import conda
from q8mm.tools.process import run
from q8mm_tb.toolchain import read_hdl, staged

REFUTED = "an assertion fails"

_SECONDS = 120
_TALLY = re.compile(r"Properties: +All = (\d+)\. Proved = (\d+)\. Disproved = (\d+)")
_TO_GATES = (
    "async2sync; chformal -lower; memory_map; techmap; opt_clean; "
    "dffunmap; setundef -undriven -anyseq; aigmap"
)


@dataclass(frozen=True)
class Proved:
    assertions: int
    covers: int


def proved_cells() -> list[str]:
    """The modules that have a wrapper."""
    wrappers = Path(__file__).with_name("hdl").glob("formal/*_proof.sv")
    return sorted(wrapper.stem.removesuffix("_proof") for wrapper in wrappers)


def prove(cell: str, parameters: Mapping[str, int], sources: Sources) -> Proved:
    """Raise `RtlError` unless every assertion is proved and every cover is reached."""
    programs = conda.environment("yosys") / "bin"
    top, wrapper = f"{cell}_proof", f"formal/{cell}_proof.sv"
    options = [*sources.arguments(), *(f"-G {name}={value}" for name, value in parameters.items())]
    script = [
        f"read_slang --no-synthesis-define --top {top} {' '.join(options)} ../hdl/{wrapper}",
        f"prep -top {top}; {_TO_GATES}; design -save whole",
        "delete -output w:cover_o; opt_clean; write_aiger -zinit assertions.aig",
        "design -load whole; chformal -remove; opt_clean; write_aiger -zinit covers.aig",
    ]
    with staged(sources, read_hdl(wrapper)) as folder:
        run([programs / "yosys", "-p", "; ".join(script)], cwd=folder / "rtl", what=f"reading {top}")

        def solve(steps: str) -> str:
            return run([programs / "yosys-abc", "-c", steps], cwd=folder / "rtl", what=f"proving {top}")

        def tally(name: str) -> list[int]:
            log = solve(f"read {name}.aig; pdr -a -q -T {_SECONDS}")
            if not (found := _TALLY.search(log)):
                raise RtlError(f"{top}: the solver gave no verdict:\n{log}")
            return [int(count) for count in found.groups()]

        # `scorr` proves what is inductive. Stop at a first failure: the rest may then be undecidable in time.
        log = solve(f"read assertions.aig; scorr -C 100000; write reduced.aig; pdr -T {_SECONDS}")
        if "was asserted" in log:
            raise RtlError(f"{top}: {REFUTED}:\n{log}")
        assertions, proved, _ = tally("reduced")
        if proved != assertions or not assertions:
            raise RtlError(f"{top}: only {proved} of {assertions} assertions are proved")
        covers, _, reached = tally("covers")
        if reached != covers or not covers:
            raise RtlError(f"{top}: only {reached} of {covers} covers can be reached")
    return Proved(assertions, covers)
