"""The kinds of fault. Each looks at one node, and gives the changes that it can make there."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from q8mm_tb.mutation.syntax import File, descendants, span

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
_SUMS = ("AddExpression", "SubtractExpression")
_OF_NUMBERS = re.compile(
    r"(Add|Subtract|Multiply|Equality|Inequality|LessThan|GreaterThan)(Equal)?Expression"
)
_LEAST_WIDTH = 3
_NAME = re.compile(r"(?<![\w'$.])[a-z]\w*\b(?!'|\(|::)")
"""Of a signal. Those of constants begin with a capital."""
_COPY = re.compile(r"\{?([\w, ]+?)\}? <= (?:rst_ni (?:&&|\?) )?\{?([\w, ]+?)\}?(?: : '0)?")


@dataclass(frozen=True)
class Change:
    node: Any
    replacement: str | None
    """None drops a statement."""
    name: str


def swapped_operator(file: File, node: Any) -> Iterator[Change]:
    # A constant index is elaboration's, and one that is out of range is for lint to find.
    if node.parent.kind.name == "BitSelect" and not _NAME.search(file.text(node)):
        return
    if (operator := _OPERATORS.get(node.kind.name)) and not _is_clamp(file, node):
        replacement = f"({file.text(node.left)}) {operator} ({file.text(node.right)})"
        yield Change(node, replacement, f"{node.operatorToken.rawText} to {operator}")


def negation(file: File, node: Any) -> Iterator[Change]:
    if node.kind.name == "ConditionalPredicate":
        yield Change(node, f"!({file.text(node)})", "negated")
    # Of a whole condition, that would be the same fault again.
    elif node.kind.name.endswith("NotExpression") and node.parent.kind.name != "ConditionalPattern":
        yield Change(node, file.text(node.operand), f"without {node.operatorToken.rawText}")


def flipped_constant(file: File, node: Any) -> Iterator[Change]:
    if node.kind.name.endswith(("VectorExpression", "LiteralExpression")) and file.text(node) in _LITERALS:
        yield Change(node, flipped := _LITERALS[file.text(node)], f"{file.text(node)} to {flipped}")


def dropped_update(file: File, node: Any) -> Iterator[Change]:
    if node.kind.name == "ExpressionStatement" and node.expr.kind.name == "NonblockingAssignmentExpression":
        yield Change(node, None, "dropped")


def narrowed_operand(file: File, node: Any) -> Iterator[Change]:
    """One side of a sum, a product or a comparison loses its upper bits."""
    if not _OF_NUMBERS.fullmatch(node.kind.name):
        return
    for side in ("left", "right"):
        signal, _ = _within_casts(file, getattr(node, side))
        text, width = file.text(signal), min(_width(file, getattr(node, side)), _width_kept(file, node))
        if signal.kind.name not in _SUMS and (bits := _narrower(width)):
            texts = {name: file.text(getattr(node, name)) for name in ("left", "right")}
            texts[side] = texts[side].replace(text, f"$bits({text})'({bits}'({text}))")
            replacement = f"({texts['left']}) {node.operatorToken.rawText} ({texts['right']})"
            yield Change(node, replacement, f"{side} in {bits} bits")


def lost_carry(file: File, node: Any) -> Iterator[Change]:
    """The lower bits of a sum or a difference wrap, and the upper ones do not hear of it."""
    if node.kind.name in _SUMS and (bits := _narrower(min(_width(file, node), _width_kept(file, node)))):
        a, b = (f"$unsigned({bits}'({file.text(side)}))" for side in (node.left, node.right))
        sign, carry = ("-", f"{a} > ~{b}") if node.kind.name == "AddExpression" else ("+", f"{a} < {b}")
        whole = file.text(node)
        yield Change(
            node, f"({whole}) {sign} ($bits({whole})'({carry}) << {bits})", f"no carry into bit {bits}"
        )


def widened_enable(file: File, node: Any) -> Iterator[Change]:
    """One of its terms is left out."""
    if node.kind.name == "LogicalAndExpression":
        left, right = file.text(node.left), file.text(node.right)
        if _NAME.search(right):
            yield Change(node, left, "without its last term")
        if _NAME.search(left) and node.left.kind.name != node.kind.name:
            yield Change(node, right, "without its first term")


def dropped_enable(file: File, node: Any) -> Iterator[Change]:
    """Of registers that keep state. A stage that only passes data on has its enable to save power."""
    if node.kind.name != "ConditionalStatement" or node.elseClause:
        return
    if not set(_NAME.findall(file.text(node.predicate))) - {"rst_ni"}:
        return
    updates = [
        each for each in descendants(node.statement) if each.kind.name == "NonblockingAssignmentExpression"
    ]
    targets = {name for update in updates for name in _NAME.findall(file.text(update.left))[:1]}
    values = [set(_NAME.findall(file.text(update.right))) for update in updates]
    counts_or_flags = any(not names or names & targets for names in values)
    if counts_or_flags or (updates and re.search("ready|room", file.text(node.predicate))):
        yield Change(node.predicate, "1'b1", "always")


def neighbouring_stage(file: File, node: Any) -> Iterator[Change]:
    """A signal is taken from before the register that delays it, or from after."""
    if node.kind.name not in ("IdentifierName", "IdentifierSelectName", "ScopedName") or not _is_read(node):
        return
    text, typed = file.text(node), file.type_of(node)
    if typed and typed.width:
        for own, other in _neighbours(file):
            assigned = re.match(rf"[^=]*\b{re.escape(other)}(?!\w)[^=]*<=", file.text(_statement(node)))
            if re.match(rf"{re.escape(own)}(?!\w)", text) and not assigned:
                yield Change(node, other + text[len(own) :], f"from {other}")


KINDS: tuple[Callable[[File, Any], Iterator[Change]], ...] = (
    swapped_operator,
    negation,
    flipped_constant,
    dropped_update,
    narrowed_operand,
    lost_carry,
    widened_enable,
    dropped_enable,
    neighbouring_stage,
)


def _is_clamp(file: File, node: Any) -> bool:
    """In `a > b ? a : b`, both arms are the same at the boundary."""
    choice = node.parent.parent.parent
    if (
        not node.kind.name.startswith(("LessThan", "GreaterThan"))
        or choice.kind.name != "ConditionalExpression"
    ):
        return False
    compared, arms = ({file.text(each.left), file.text(each.right)} for each in (node, choice))
    return compared == arms


def _narrower(width: float) -> int | None:
    """The width that a slip of the pen would give: the next of 32, 16 and 8, or else one bit less."""
    return (
        next((bits for bits in (32, 16, 8) if bits < width), int(width) - 1)
        if width >= _LEAST_WIDTH
        else None
    )


def _within_casts(file: File, node: Any) -> tuple[Any, float]:
    """What lies inside any brackets and casts, and the most bits that those let through."""
    most = float("inf")
    while node.kind.name in ("ParenthesizedExpression", "CastExpression"):
        if node.kind.name == "CastExpression" and (typed := file.type_of(node)):
            most = min(most, typed.width)
        node = node.right if node.kind.name == "CastExpression" else node.expression
    return node, most


def _width(file: File, node: Any) -> float:
    """Of the widest signal in a sum. An `int` is none: it is an index, of which few bits are built."""
    node, most = _within_casts(file, node)
    if node.kind.name in _SUMS:
        return min(most, max(_width(file, node.left), _width(file, node.right)))
    typed = file.type_of(node)
    return min(most, typed.width) if typed and typed.is_number and _NAME.search(file.text(node)) else 0


def _width_kept(file: File, node: Any) -> float:
    """A cast around a sum or a product takes only so many of its bits."""
    while node.kind.name in (*_SUMS, "MultiplyExpression", "ParenthesizedExpression"):
        node = node.parent
    typed = file.type_of(node) if node.kind.name == "CastExpression" else None
    return typed.width if typed else float("inf")


def _statement(node: Any) -> Any:
    while not re.search("Statement|Declaration|Assign$|Connection|Predicate", node.kind.name):
        node = node.parent
    return node


def _is_read(node: Any) -> bool:
    """As a whole. A port may be an output, and the left of `+=` is written."""
    parent = node.parent
    written = parent.kind.name.endswith("AssignmentExpression") and span(parent.left) == span(node)
    inner = parent.kind.name in ("ScopedName", "PostincrementExpression", "PostdecrementExpression")
    return not (written or inner or _statement(node).kind.name == "NamedPortConnection")


@cache
def _neighbours(file: File) -> list[tuple[str, str]]:
    """Both ways round: each register with the signal that it copies, and the taps of a chain of valids."""
    nodes, pairs = list(descendants(file.tree.root)), list[tuple[str, str]]()
    types = {file.text(node): file.type_of(node) for node in nodes if node.kind.name == "IdentifierName"}
    for node in nodes:
        if node.kind.name == "NonblockingAssignmentExpression" and (copy := _COPY.fullmatch(file.text(node))):
            later, earlier = (side.split(", ") for side in copy.groups())
            for pair in zip(later, earlier, strict=True) if len(later) == len(earlier) else ():
                one, other = map(types.get, pair)
                if one and one == other and not one.is_local and _NAME.fullmatch(pair[1]):
                    pairs.append(pair)
    taps = sorted({text for text in map(file.text, nodes) if re.fullmatch(r"valid_q\[\d\]", text)})
    pairs += pairwise(taps)
    return sorted({*pairs, *(pair[::-1] for pair in pairs)})
