"""Many mutants in one build. `+mutant=N` wakes the Nth, and with none the RTL acts as it was written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from q8mm.simulator.sources import Sources
from q8mm.tools.cache import digest
from q8mm_tb.mutation.sites import Mutant

_PACKAGE_FILE = "q8mm_mutant_pkg.sv"
VARIABLE = "Q8MM_MUTANT"
"""Stands in for the plusarg in the fast simulator, which takes none. Each new core reads it."""

_CHOICE = rf"""function automatic int from_outside();
    if (!$value$plusargs("mutant=%d", from_outside))
      return $c32("std::getenv(\"{VARIABLE}\") ? std::atoi(std::getenv(\"{VARIABLE}\")) : 0");
  endfunction
  int chosen = from_outside();"""


def sample(mutants: Sequence[Mutant], count: int, seed: int) -> list[Mutant]:
    """From each file in turn, ordered by a hash of the name.

    So an edit changes the draw only where it removes a drawn mutant, or makes one that ranks before it.
    """
    by_file = defaultdict(list)
    for mutant in sorted(mutants, key=lambda mutant: digest(str(seed), mutant.key)):
        by_file[mutant.file].append(mutant)
    queues = [by_file[file] for file in sorted(by_file, key=lambda file: digest(str(seed), file))]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*queues))), count))


def plant(sources: Sources, mutants: Sequence[Mutant], chosen: int | None = None) -> Sources:
    """Each mutant wraps the original text, so mutants may nest, and lines keep their numbers.

    With `chosen`, that one is awake for good, as formal tools need.
    """
    insertions: defaultdict[str, list[tuple[int, int, int, int, str]]] = defaultdict(list)
    for number, mutant in enumerate(mutants, 1):
        if mutant.replacement is None:
            before, after = f"begin if (q8mm_mutant_pkg::chosen != {number}) ", " end"
        else:
            before, after = f"(q8mm_mutant_pkg::chosen == {number} ? ({mutant.replacement}) : (", "))"
        size = mutant.end - mutant.start
        # At one offset, inner wraps close first and outer wraps open first.
        insertions[mutant.file] += [
            (mutant.start, 1, -size, number, before),
            (mutant.end, 0, size, -number, after),
        ]
    choice = _CHOICE if chosen is None else f"localparam int chosen = {chosen};"
    package = f"package q8mm_mutant_pkg;\n  {choice}\nendpackage\n"
    contents = {_PACKAGE_FILE: package.encode(), **sources.contents}
    for file, edits in insertions.items():
        for offset, *_, text in sorted(edits, reverse=True):
            contents[file] = contents[file][:offset] + text.encode() + contents[file][offset:]
    return replace(sources, files=(_PACKAGE_FILE, *sources.files), contents=contents)
