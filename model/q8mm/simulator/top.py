"""A top module's parameters and ports, from the tree that Verilator makes of it."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

CORE_TOP = "q8_0_matmul"
UNIT_TOP = "q8mm_unit"

Node = Mapping[str, Any]


@dataclass(frozen=True)
class Top:
    name: str
    parameters: list[str]
    """Those that a tool's command line can set."""
    constants: dict[str, int]
    """The values of its parameters, local ones included. A string is the number that its bytes make."""
    ports: dict[str, tuple[str, int]]
    """Each one's direction and width. The width is 0 for what is not packed, such as an array."""


def read_top(tree: Node, name: str) -> Top:
    module = next(module for module in tree["modulesp"] if module["name"] == name)
    variables = [node for node in module["stmtsp"] if node["type"] == "VAR"]
    types = {node["addr"]: node for node in nodes(tree) if node["type"].endswith("DTYPE")}

    def width(address: str) -> int:
        kind = types[address]
        bounds = [
            int(bound) for bound in re.findall(r"-?\d+", kind.get("range") or kind.get("declRange", ""))
        ]
        count = max(bounds) - min(bounds) + 1 if bounds else 1
        if kind["type"] == "BASICDTYPE":
            return count
        if members := [width(member["dtypep"]) for member in kind.get("membersp", ())]:
            return sum(members) if kind["type"] == "STRUCTDTYPE" else max(members)
        packed = kind["type"] in ("PACKARRAYDTYPE", "REFDTYPE", "ENUMDTYPE")
        return count * width(kind["refDTypep"]) if packed and kind.get("refDTypep") in types else 0

    return Top(
        name,
        parameters=[node["name"] for node in variables if node["varType"] == "GPARAM"],
        constants={
            node["name"]: value
            for node in variables
            if node.get("isParam")
            for value in constants(node.get("valuep", ()))
        },
        ports={
            node["name"]: (node["direction"].lower(), width(node["dtypep"]))
            for node in variables
            if node["direction"] != "NONE"
        },
    )


def nodes(tree: Node) -> Iterator[Node]:
    unseen = [tree]
    while unseen:
        yield (node := unseen.pop())
        unseen += (child for value in node.values() if isinstance(value, list) for child in value)


def constants(expressions: list[Node]) -> Iterator[int]:
    """The values of those that are plain numbers or strings."""
    for node in expressions:
        if node["type"] == "CVTPACKSTRING":
            yield from constants(node["lhsp"])
        elif number := re.fullmatch(r"\d+'s?h([0-9a-f]+)", node["name"]):
            yield int(number[1], 16)
        elif string := re.fullmatch(r'\\"(.*)\\"', node["name"]):
            yield int.from_bytes(os.fsencode(unescaped(string[1])))


def as_text(constant: int) -> str:
    return os.fsdecode(constant.to_bytes(-(-constant.bit_length() // 8)))


def unescaped(text: str) -> str:
    """Verilator writes the bytes of other letters than ASCII in octal, even in JSON."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if escape[1] else escape[0]

    return os.fsdecode(re.sub(rb"\\(?:\\|([23][0-7]{2}))", byte, os.fsencode(text)))
