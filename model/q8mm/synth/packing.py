"""Moves each product's register into its ECP5 multiplier, as vendors' tools do and Yosys does not.

Left in the fabric, the register makes one cycle of the route to a DSP, the product, and the route back.
"""

from collections import defaultdict
from typing import Any

Cell = dict[str, Any]
"""As in Yosys's JSON: each connection is a list of bits, and a bit is a net's number or a constant."""

# A DSP's register starts at 0 and inverts none of its controls.
_PLAIN = {"CLKMUX": "CLK", "CEMUX": "CE", "LSRMUX": "LSR", "REGSET": "RESET", "LSRMODE": "LSR"}


def readers_of(cells: dict[str, Cell]) -> dict[int | str, list[tuple[str, str]]]:
    """For each bit, the cells and pins that it drives."""
    readers: dict[int | str, list[tuple[str, str]]] = defaultdict(list)
    for name, cell in cells.items():
        for pin, bits in cell["connections"].items():
            for bit in bits if cell["port_directions"][pin] != "output" else ():
                readers[bit].append((name, pin))
    return readers


def pack_products(module: dict[str, Any]) -> None:
    """In place, for each multiplier whose product goes only to flip-flops of one clock and one enable."""
    cells: dict[str, Cell] = module["cells"]
    readers = readers_of(cells)
    ports = {bit for port in module["ports"].values() for bit in port["bits"]}

    for multiplier in [cell for cell in cells.values() if cell["type"] == "MULT18X18D"]:
        product = {pin: bits[0] for pin, bits in multiplier["connections"].items() if pin[0] == "P" and bits}
        used = {pin: readers[bit] for pin, bit in product.items() if readers[bit]}
        if ports & set(product.values()) or any(len(each) > 1 for each in used.values()):
            continue
        controls = [_controls(cells[name], pin) for [(name, pin)] in used.values()]
        if not controls or not controls[0] or any(each != controls[0] for each in controls):
            continue
        for pin, [(name, _)] in used.items():
            multiplier["connections"][pin] = cells.pop(name)["connections"]["Q"]
        multiplier["parameters"]["REG_OUTPUT_CLK"] = "CLK0"
        multiplier["connections"] |= controls[0]
        multiplier["port_directions"] |= dict.fromkeys(controls[0], "input")


def _controls(cell: Cell, pin: str) -> dict[str, list[int | str]] | None:
    """The multiplier's pins that would stand in for this cell, if it is a flip-flop that a DSP can be."""
    pins = cell["connections"]
    settings = {name: cell["parameters"].get(name, plain).strip() for name, plain in _PLAIN.items()}
    always = settings["CEMUX"] == "1"
    plain = settings == (_PLAIN | {"CEMUX": "1"} if always else _PLAIN)
    if cell["type"] != "TRELLIS_FF" or pin != "DI" or not plain or pins["LSR"] != ["0"]:
        return None
    return {"CLK0": pins["CLK"], "CE0": ["1"] if always else pins["CE"], "RST0": ["0"]}
