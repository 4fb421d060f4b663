"""What the subcommands share for printing: `--json` and tables."""

import dataclasses
import json
import os
from collections.abc import Collection, Iterable, Sequence

_UNLIMITED_WIDTH = 1 << 20


def print_json(value: object) -> None:
    """Print `value`, which may hold dataclasses, paths and NumPy values."""
    print(json.dumps(value, indent=2, default=_plain))


def print_table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    title: str | None = None,
    right: Collection[str] = (),
) -> None:
    """Print a table whose `right` columns are aligned as numbers.

    Every cell is shown whole and as plain text: folded on a narrow terminal, on one line in a pipe.
    """
    from rich import box  # Slow to import, and `--json` has no use for it.
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        table.add_column(_printable(column), justify="right" if column in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    if title:
        console.print(_printable(title), style="bold")
    console.print(table)


def _printable(cell: object) -> str:
    """A tensor's name comes from a file, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(cell))


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"cannot write a {type(value).__name__} as JSON")
