"""Gives each multiplier its site on an ECP5-85k, beside those that it works with.

nextpnr scatters the multipliers of one adder over the chip, and the wires between them then set the clock.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from q8mm.synth.packing import Cell, readers_of

# The part has three rows of DSPs. Each slice of a row holds four multipliers, at these steps from its start.
_ROWS = (58, 34, 10)
_SLICES = (*range(4, 59, 9), *range(69, 115, 9))
_STEPS = (0, 1, 4, 5)
SITES = len(_ROWS) * len(_SLICES) * len(_STEPS)

_LOGIC = ("LUT4", "CCU2C", "PFUMX", "L6MUX21")


def place_multipliers(module: dict[str, Any]) -> None:
    """In place. They fill the middle of the chip, row by row and back and forth."""
    cells: dict[str, Cell] = module["cells"]
    readers = readers_of(cells)
    names = [name for name, cell in cells.items() if cell["type"] == "MULT18X18D"]
    if len(names) > SITES:
        return  # nextpnr says so.

    def adders(name: str) -> set[Hashable]:
        """The cells from a multiplier to the next registers."""
        found, unseen = set[Hashable](), [name]
        while unseen:
            for reader, _ in (each for bit in _bits(cells[unseen.pop()], "output") for each in readers[bit]):
                if reader not in found and cells[reader]["type"] in _LOGIC:
                    unseen.append(reader)
                found.add(reader)
        return found

    sums = {name: adders(name) for name in names}
    by_sum = _groups(sums)
    by_operand = _groups({name: sums[name] | _bits(cells[name], "input", ("A", "B")) for name in names})
    names.sort(key=lambda name: (by_operand[name], by_sum[name]))

    row = [(start + step, step) for start in _SLICES for step in _STEPS]
    width = -(-len(names) // len(_ROWS))
    middle = row[(len(row) - width) // 2 :][:width]
    sites = [f"X{x}/Y{y}/MULT18_{step}" for i, y in enumerate(_ROWS) for x, step in middle[:: (-1) ** i]]
    for name, site in zip(names, sites, strict=False):
        cells[name]["attributes"]["BEL"] = site


def _bits(cell: Cell, direction: str, pins: str | tuple[str, ...] = "") -> set[int]:
    """The nets, and not the constants, on those pins whose names start with `pins`."""
    return {
        bit
        for pin, bits in cell["connections"].items()
        if cell["port_directions"][pin] == direction and pin.startswith(pins)
        for bit in bits
        if isinstance(bit, int)
    }


def _groups(touched: Mapping[str, Iterable[Hashable]]) -> dict[str, int]:
    """A number for each name, which is the same for those that touch one thing, also by way of others."""
    group = {name: index for index, name in enumerate(touched)}
    users = defaultdict(list)
    for name, things in touched.items():
        for thing in things:
            users[thing].append(name)
    for names in dict.fromkeys(map(tuple, users.values())):
        joined = {group[name] for name in names}
        group = {name: min(joined) if number in joined else number for name, number in group.items()}
    return group
