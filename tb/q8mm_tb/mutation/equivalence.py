"""Proving with Yosys and ABC that a mutant changes nothing at the ports of its own module.

The proof holds for each instance of the module, in a core with every feature and in one with none. It starts
from registers that are all 0, and holds for any inputs, whatever the modules within it answer. So a mutant
that is harmless only because of what other modules do cannot be proved.
"""

import re
from pathlib import Path

from q8mm.errors import Error
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import Sources
from q8mm.synth.yosys import LOG, reading, run_yosys
from q8mm.tools import conda
from q8mm.tools.process import run
from q8mm_tb.mutation.schemata import plant
from q8mm_tb.mutation.sites import Mutant
from q8mm_tb.regression import NARROW, SMALL

_SECONDS = 10
_MOST_WORDS = 128  # Of a RAM. One that is larger would take minutes to turn into gates.
_TO_GATES = (
    "blackbox A:top %n; proc; expose -evert t:q8mm_*; opt -fast; wreduce; memory_collect; "
    f"select -assert-none t:$mem_v2 r:SIZE>{_MOST_WORDS} %i; "
    "memory_map; techmap; opt_clean; dffunmap; setundef -undriven -zero; aigmap"
)


def is_equivalent(sources: Sources, mutant: Mutant) -> bool:
    """False also if the module is too large, or the solver gives no verdict in time."""
    return all(_is_equivalent_in(get_config(config), sources, mutant) for config in (SMALL, NARROW))


def _is_equivalent_in(config: Config, sources: Sources, mutant: Mutant) -> bool:
    module = re.search(rb"^module (\w+)", sources.contents[mutant.file][: mutant.start], re.MULTILINE)
    if not module:  # The mutant lies in a package.
        return False
    listing = (_yosys(sources, config, "ls") / LOG).read_text()
    instances = re.findall(rf"^  ({module[1].decode()}\$\S+)$", listing, re.MULTILINE)
    abc = conda.environment("yosys") / "bin" / "yosys-abc"

    def circuit(instance: str, chosen: int) -> Path:
        script = f"hierarchy -top {instance}; {_TO_GATES}; write_aiger -zinit out/circuit.aig"
        return _yosys(plant(sources, [mutant], chosen), config, script) / "circuit.aig"

    def proved(instance: str) -> bool:
        steps = f'dsec -n -T {_SECONDS} "{circuit(instance, 0)}" "{circuit(instance, 1)}"'
        if not _has_registers(circuit(instance, 0)):
            steps = steps.replace("dsec", "cec", 1)
        return "Networks are equivalent" in run([abc, "-c", steps], what=f"comparing {instance}")

    try:
        return all(map(proved, instances))
    except Error:
        return False


def _has_registers(circuit: Path) -> bool:
    return circuit.read_bytes().split(maxsplit=4)[3] != b"0"


def _yosys(sources: Sources, config: Config, script: str) -> Path:
    read, inputs = reading(config, sources)
    return run_yosys([f"{read} --keep-hierarchy", script], inputs, what="reading a mutant's module")
