"""Many mutants in one build. `+mutant=N` wakes the Nth, and with none the RTL acts as it was written."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest

from q8mm.simulator.sources import Sources
from q8mm.tools.cache import digest
from q8mm_tb.mutation.sites import Mutant

_PACKAGE_FILE = "q8mm_mutant_pkg.sv"
_PACKAGE = b"""package q8mm_mutant_pkg;
  function automatic int from_plusarg();
    if (!$value$plusargs("mutant=%d", from_plusarg)) return 0;
  endfunction
  int chosen = from_plusarg();
endpackage
"""


def sample(mutants: Sequence[Mutant], count: int, seed: int) -> list[Mutant]:
    """From each file in turn, ordered by a hash of the name: an edit leaves most of the sample as it was."""
    by_file = defaultdict(list)
    for mutant in sorted(mutants, key=lambda mutant: digest(str(seed), mutant.key)):
        by_file[mutant.file].append(mutant)
    return list(islice(filter(None, chain.from_iterable(zip_longest(*by_file.values()))), count))


def plant(sources: Sources, mutants: Sequence[Mutant]) -> Sources:
    """Each mutant wraps the original text, so mutants may nest, and lines keep their numbers."""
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
    contents = {_PACKAGE_FILE: _PACKAGE, **sources.contents}
    for file, edits in insertions.items():
        for offset, *_, text in sorted(edits, reverse=True):
            contents[file] = contents[file][:offset] + text.encode() + contents[file][offset:]
    return replace(sources, files=(_PACKAGE_FILE, *sources.files), contents=contents)
