"""Finding every place where one small fault can be planted, by slang's syntax tree."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyslang.syntax import SyntaxNode, SyntaxTree

from q8mm.simulator.sources import Sources

_OPERATORS = {
    "AddExpression": "-",
    "SubtractExpression": "+",
    "MultiplyExpression": "+",
    "BinaryAndExpression": "|",
    "BinaryOrExpression": "&",
    "BinaryXorExpression": "|",
    "LogicalAndExpression": "||",
    "LogicalOrExpression": "&&",
    "EqualityExpression": "!=",
    "InequalityExpression": "==",
    "LessThanExpression": "<=",
    "LessThanEqualExpression": "<",
    "GreaterThanExpression": ">=",
    "GreaterThanEqualExpression": ">",
    "LogicalShiftLeftExpression": ">>",
    "LogicalShiftRightExpression": "<<",
}
_LITERALS = {"1'b0": "1'b1", "1'b1": "1'b0", "'0": "'1", "'1": "'0"}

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
    repeat: int = 1
    """Counts mutants of this file that read the same."""

    @property
    def key(self) -> str:
        """Names it by its text, so that edits elsewhere in the file leave the name alone."""
        return f"{self.file}: {self.original}: {self.change}" + (
            f" #{self.repeat}" if self.repeat > 1 else ""
        )


def find_mutants(sources: Sources) -> list[Mutant]:
    texts = {file: sources.contents[file] for file in sources.files}
    trees = {file: SyntaxTree.fromText(_without_macros(text).decode()) for file, text in texts.items()}
    walks = {file: list(_walk(tree.root, False, None)) for file, tree in trees.items()}
    constant = _constant_functions([step for walk in walks.values() for step in walk])
    mutants, seen = [], Counter[str]()
    for file, walk in walks.items():
        for node, runs, function in walk:
            if runs and function not in constant and (mutant := _mutate(file, texts[file], node)):
                seen[mutant.key] += 1
                mutants.append(replace(mutant, repeat=seen[mutant.key]))
    return mutants


def _without_macros(text: bytes) -> bytes:
    """Includes become blanks and assertions empty statements, with every offset kept."""
    text = re.sub(rb"`include .*", lambda found: b" " * len(found[0]), text)
    return re.sub(rb'(?s)`Q8MM_ASSERT\w*\(.*?"\s*\)', lambda found: b";".ljust(len(found[0])), text)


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
    for child in node:
        if isinstance(child, SyntaxNode):
            yield from _walk(child, runs and (only is None or _span(child) == _span(only)), function)


def _is_system_call(node: Any) -> bool:
    return bool(node.kind.name == "InvocationExpression" and node.left.kind.name == "SystemName")


def _is_check(node: Any) -> bool:
    return node.kind.name == "ConditionalStatement" and str(node.statement).lstrip().startswith("$error")


def _picks_a_scope(node: Any) -> bool:
    """The index in `g_lane[i].x` is fixed at elaboration."""
    return bool(node.kind.name == "IdentifierSelectName" and node.identifier.valueText.startswith("g_"))


def _is_inert(node: Any) -> bool:
    """A sink that only keeps lint quiet, or the tie-offs of a feature that is left out."""
    if node.kind.name == "GenerateBlock":
        return "g_no_" in str(node.beginName)
    return bool(node.kind.name == "ContinuousAssign" and _SINK.match(str(node.assignments[0])))


def _is_clamp(node: Any) -> bool:
    """In `a > b ? a : b`, both arms are the same at the boundary."""
    choice = node.parent.parent.parent
    if (
        not node.kind.name.startswith(("LessThan", "GreaterThan"))
        or choice.kind.name != "ConditionalExpression"
    ):
        return False
    compared, arms = ({"".join(str(side).split()) for side in (n.left, n.right)} for n in (node, choice))
    return compared == arms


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


def _span(node: Any) -> tuple[int, int]:
    return node.sourceRange.start.offset, node.sourceRange.end.offset


def _mutate(file: str, source: bytes, node: Any) -> Mutant | None:
    def text(part: Any) -> str:
        return " ".join(re.sub(r"//.*", "", source[slice(*_span(part))].decode()).split())

    kind, replacement = node.kind.name, None
    if (operator := _OPERATORS.get(kind)) and not _is_clamp(node):
        replacement = f"({text(node.left)}) {operator} ({text(node.right)})"
        change = f"{node.operatorToken.rawText} to {operator}"
    elif kind == "ConditionalPredicate":
        replacement, change = f"!({text(node)})", "negated"
    elif kind in ("UnaryLogicalNotExpression", "UnaryBitwiseNotExpression") and not _is_condition(node):
        replacement, change = text(node.operand), f"without {node.operatorToken.rawText}"
    elif kind.endswith(("VectorExpression", "LiteralExpression")) and text(node) in _LITERALS:
        replacement = _LITERALS[text(node)]
        change = f"{text(node)} to {replacement}"
    elif kind == "ExpressionStatement" and node.expr.kind.name == "NonblockingAssignmentExpression":
        change = "dropped"
    else:
        return None
    shown = node
    while text(shown) in _LITERALS or text(shown).startswith(
        ("default", "'{default")
    ):  # Such a name says too little.
        shown = shown.parent
    start, end = _span(node)
    return Mutant(file, start, end, source.count(b"\n", 0, start) + 1, text(shown), replacement, change)


def _is_condition(node: Any) -> bool:
    """Then negating the condition is the same fault."""
    return bool(node.parent.kind.name == "ConditionalPattern")
