"""What the subcommands share for printing: `--json` and tables."""

import codecs
import dataclasses
import io
import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

_UNLIMITED_WIDTH = 1 << 20
_LONGEST_WORD = 24  # A longer one that is no number, such as a path, may be folded.
_GAP = 3
_IN_ASCII = {"×": "x", "÷": "/", "µ": "u", "−": "-", "±": "+/-", "·": "*", "…": "...", "≤": "<=", "≥": ">="}


def prepare_streams() -> None:
    """Make standard output and standard error take any text, and keep their order in a log."""
    codecs.register_error("q8mm", _respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="q8mm")


def print_json(value: object) -> None:
    """Print `value`, which may hold dataclasses, paths and NumPy values."""
    print(json.dumps(value, indent=2, default=_plain))


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    right: Collection[str] = (),
    together: int = 1,
) -> None:
    """Print a table whose `right` columns are aligned as numbers. A list in a cell is its lines.

    Every cell is shown whole and as plain text, on one line in a pipe. On a narrow terminal text is folded,
    but no number: the columns that do not fit go into a further table, `together` at a time.
    """
    from rich import box  # Slow to import, and `--json` has no use for it.
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    headings = [_lines(column.split("\n")) for column in columns]
    cells = [[_lines(cell if isinstance(cell, list) else [cell]) for cell in row] for row in rows]
    most, least = [], []
    for column, texts in zip(columns, zip(headings, *cells, strict=True), strict=True):
        most.append(max(cell_len(line) for text in texts for line in text.split("\n")))
        longest = max((cell_len(word) for text in texts for word in text.split()), default=0)
        least.append(longest if column in right else min(longest, _LONGEST_WORD))
    labels = next((index for index, column in enumerate(columns) if column in right), len(columns))
    if title:
        console.print(_lines([title]), style="bold")
    for number, shown in enumerate(_parts(least, labels, together, console.width)):
        widths = {index: most[index] for index in shown}
        while _span(widths.values()) > console.width and (
            loose := [i for i in shown if widths[i] > least[i]]
        ):
            widths[max(loose, key=lambda index: widths[index] - least[index])] -= 1
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, width=_span(widths.values()))
        for index, width in widths.items():
            justify: Literal["left", "right"] = "right" if columns[index] in right else "left"
            table.add_column(headings[index], justify=justify, overflow="fold", width=width)
        for row in cells:
            table.add_row(*(row[index] for index in shown))
        if number:
            console.print()
        console.print(table, crop=False, width=_UNLIMITED_WIDTH)


def printable(text: object) -> str:
    """On one line, and unable to steer the terminal: a tensor's name, for one, comes from a file."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _respell(error: UnicodeError) -> tuple[str | bytes, int]:
    """What to write for a character that the terminal's encoding lacks."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    if (
        "\udc80" <= character <= "\udcff"
    ):  # A byte of a file's name, which a command to paste needs as it was.
        return os.fsencode(character), error.start + 1
    return _IN_ASCII.get(character) or ascii(character)[1:-1], error.start + 1


def _lines(lines: Iterable[object]) -> str:
    """As the terminal will show them, so that they are measured right."""
    encoding = sys.stdout.encoding or "utf-8"
    text = "\n".join(map(printable, lines))
    return text.encode(encoding, sys.stdout.errors or "strict").decode(encoding)


def _span(widths: Collection[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _parts(least: Sequence[int], labels: int, together: int, room: int) -> list[list[int]]:
    """The columns of each table that it takes. Each starts with the first `labels`, which name the rows."""
    parts = [list(range(labels))]
    for first in range(labels, len(least), together):
        group = range(first, min(first + together, len(least)))
        if len(parts[-1]) > labels and _span([least[index] for index in (*parts[-1], *group)]) > room:
            parts.append(list(range(labels)))
        parts[-1] += group
    return parts


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"cannot write a {type(value).__name__} as JSON")
