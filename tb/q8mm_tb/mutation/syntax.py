"""The RTL as slang reads it: each node with its text, and the type that elaboration gives it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyslang import Bag, ast
from pyslang.syntax import SyntaxNode, SyntaxTree

from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources

_TYPED = (
    ast.ExpressionKind.NamedValue,
    ast.ExpressionKind.MemberAccess,
    ast.ExpressionKind.ElementSelect,
    ast.ExpressionKind.RangeSelect,
    ast.ExpressionKind.Conversion,
)


@dataclass(frozen=True)
class Typed:
    """A signal, a part of one or a cast."""

    width: int
    """0 unless it is packed."""
    is_number: bool
    """It is a plain unsigned vector: no `int`, enum or struct."""
    is_local: bool
    """It lives only in a block or a function."""


class File:
    def __init__(self, name: str, source: bytes) -> None:
        self.name, self.source = name, source
        self.tree = SyntaxTree.fromText(_without_macros(source).decode())
        self.types: dict[tuple[int, int], Typed] = {}

    def text(self, node: Any) -> str:
        """On one line, without comments."""
        return " ".join(re.sub(r"//.*", "", self.source[slice(*span(node))].decode()).split())

    def type_of(self, node: Any) -> Typed | None:
        return self.types.get(span(node))


def read_files(sources: Sources, config: Config) -> list[File]:
    files = [File(name, sources.contents[name]) for name in sources.files]
    by_buffer = {file.tree.root.sourceRange.start.buffer.id: file for file in files}
    options = ast.CompilationOptions()
    options.paramOverrides = [f"{name}={value}" for name, value in config.parameters.items()]
    compilation = ast.Compilation(Bag([options]))
    for file in files:
        compilation.addSyntaxTree(file.tree)

    def note(expression: Any) -> None:
        if not getattr(expression, "isImplicit", False):
            type, symbol = expression.type, expression.getSymbolReference()
            is_number = type.isSimpleBitVector and not (type.isSigned or type.isPredefinedInteger)
            is_local = getattr(symbol, "lifetime", None) == ast.VariableLifetime.Automatic
            if file := by_buffer.get(expression.sourceRange.start.buffer.id):
                file.types.setdefault(span(expression), Typed(type.bitWidth, is_number, is_local))

    compilation.getRoot().visit(lookup_table=dict.fromkeys(_TYPED, note))
    return files


def span(node: Any) -> tuple[int, int]:
    return node.sourceRange.start.offset, node.sourceRange.end.offset


def children(node: Any) -> Iterator[Any]:
    return (child for child in node if isinstance(child, SyntaxNode))


def descendants(node: Any) -> Iterator[Any]:
    """It comes first itself."""
    yield node
    for child in children(node):
        yield from descendants(child)


def _without_macros(text: bytes) -> bytes:
    """Includes become blanks and assertions empty statements, with every offset kept."""
    text = re.sub(rb"`include .*", lambda found: b" " * len(found[0]), text)
    return re.sub(rb'(?s)`Q8MM_ASSERT\w*\(.*?"\s*\)', lambda found: b";".ljust(len(found[0])), text)
