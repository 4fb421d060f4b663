"""Finding every place where one small fault can be planted, by slang's syntax tree."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from q8mm.simulator.config import get_config
from q8mm.simulator.sources import Sources
from q8mm_tb.mutation.kinds import KINDS, Change
from q8mm_tb.mutation.syntax import File, children, read_files, span
from q8mm_tb.regression import SMALL

# Code that runs in simulation, and within it what is fixed at elaboration or only checks.
_LOGIC = re.compile(r"Always\w*Block|ContinuousAssign|NamedPortConnection|(Function|Task)Declaration")
_FIXED = re.compile(
    r"\w+Type|VariableDimension|SimpleRangeSelect|Parameter\w+|FunctionPrototype|EventControl\w*|\w*Assert\w+"
)
_SINK = re.compile(r"\s*unused\w*\s*=")
_CHILD_THAT_RUNS = {
    "AscendingRangeSelect": "left",
    "DescendingRangeSelect": "left",
    "CastExpression": "right",
    "MultipleConcatenationExpression": "concatenation",
    "ForLoopStatement": "statement",
    "StandardCaseItem": "clause",
    "AssignmentExpression": "right",
    "NonblockingAssignmentExpression": "right",
}


@dataclass(frozen=True)
class Mutant:
    file: str
    start: int
    end: int
    line: int
    original: str
    replacement: str | None
    """None drops a statement."""
    change: str
    kind: str
    repeat: int = 1
    """Counts mutants of this file that read the same."""

    @property
    def key(self) -> str:
        """Names it by its text, so that edits elsewhere in the file leave the name alone."""
        return f"{self.file}: {self.original}: {self.change}" + (
            f" #{self.repeat}" if self.repeat > 1 else ""
        )


def find_mutants(sources: Sources) -> list[Mutant]:
    """Widths are those of `SMALL`, where a mutant first meets the benches."""
    walks = {
        file: list(_walk(file.tree.root, False, None)) for file in read_files(sources, get_config(SMALL))
    }
    constant = _constant_functions([step for walk in walks.values() for step in walk])
    mutants, seen = [], Counter[str]()
    for file, walk in walks.items():
        for node, runs, function in walk:
            for kind in KINDS if runs and function not in constant else ():
                for change in kind(file, node):
                    mutant = _mutant(file, kind.__name__, change)
                    seen[mutant.key] += 1
                    mutants.append(replace(mutant, repeat=seen[mutant.key]))
    return mutants


def _mutant(file: File, kind: str, change: Change) -> Mutant:
    shown = change.node
    while re.fullmatch(r"[\w'.\[\]]+|'?\{?default.*", file.text(shown)) and _says_more(shown.parent):
        shown = shown.parent  # A constant or a name alone says too little.
    start, end = span(change.node)
    line = file.source.count(b"\n", 0, start) + 1
    return Mutant(file.name, start, end, line, file.text(shown), change.replacement, change.name, kind)


def _says_more(parent: Any) -> bool:
    """Without saying so much that an edit nearby would change the name."""
    return not parent.kind.name.startswith(("ConditionalStatement", "CaseStatement"))


Step = tuple[Any, bool, str | None]
"""A node, whether it is evaluated in simulation, and the function that holds it."""


def _walk(node: Any, runs: bool, function: str | None) -> Iterator[Step]:
    kind = node.kind.name
    if kind == "FunctionDeclaration":
        function = str(node.prototype.name).strip()
    if _is_inert(node):
        return
    if _LOGIC.fullmatch(kind):
        runs = True
    elif _FIXED.fullmatch(kind) or _is_system_call(node) or _is_check(node) or _picks_a_scope(node):
        runs = False
    yield node, runs, function
    only = getattr(node, _CHILD_THAT_RUNS[kind]) if kind in _CHILD_THAT_RUNS else None
    for child in children(node):
        yield from _walk(child, runs and (only is None or span(child) == span(only)), function)


def _is_system_call(node: Any) -> bool:
    return bool(node.kind.name == "InvocationExpression" and node.left.kind.name == "SystemName")


def _is_check(node: Any) -> bool:
    """An `if` that only guards an assertion, which is an empty statement by now."""
    return node.kind.name == "ConditionalStatement" and str(node.statement).lstrip().startswith(
        ("$error", ";")
    )


def _picks_a_scope(node: Any) -> bool:
    """The index in `g_lane[i].x` is fixed at elaboration."""
    return bool(node.kind.name == "IdentifierSelectName" and node.identifier.valueText.startswith("g_"))


def _is_inert(node: Any) -> bool:
    """A sink that only keeps lint quiet, or the tie-offs of a feature that is left out."""
    if node.kind.name == "GenerateBlock":
        return "g_no_" in str(node.beginName)
    return bool(node.kind.name == "ContinuousAssign" and _SINK.match(str(node.assignments[0])))


def _constant_functions(steps: list[Step]) -> set[str]:
    """Those that elaboration calls: they cannot ask which mutant is chosen."""
    calls = [
        (str(node.left).split()[-1].rpartition(":")[2], runs, function)
        for node, runs, function in steps
        if node.kind.name == "InvocationExpression"
    ]
    constant: set[str] = set()
    while more := {name for name, runs, caller in calls if not runs or caller in constant} - constant:
        constant |= more
    return constant
