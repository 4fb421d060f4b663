"""The coverage report: one HTML page, with each source line's points beside it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from q8mm.commands.output import print_table
from q8mm.simulator.sources import Sources
from q8mm.tools.outputs import OutputKind, marked
from q8mm_tb.coverage.points import KINDS, Point, Score

_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em } summary { cursor: pointer; padding: .2em 0 }
table { border-collapse: collapse } td, th { padding: 0 .7em; text-align: left; vertical-align: top }
details td { font: 13px monospace; white-space: pre } details td:last-child { white-space: normal }
.hit { background: #e3f5e1 } .waived { background: #fdf3d0 } .missed { background: #fbdcdc }
"""

_PAGE = OutputKind("a coverage report", marked(b"<!doctype html>", b"<h2>Source files and functional groups"))
_COLUMNS = ("kind", "hit", "missed", "waived", "covered", "without waivers")


def publish(title: str, points: Sequence[Point], sources: Sources, path: Path) -> None:
    """Print the summary, and write the page."""
    print_table(_COLUMNS, _summary(points), title=title, right=_COLUMNS[1:])
    _PAGE.write(path, _render(title, points, sources))
    print(f"Report: {path}")


def _summary(points: Sequence[Point]) -> list[tuple[object, ...]]:
    scores = {kind: Score.of(points, kind) for kind in KINDS if any(p.kind == kind for p in points)}
    return [
        (kind, s.hit, s.missed, s.waived, f"{s.share:.1%}", f"{s.share_without_waivers:.1%}")
        for kind, s in scores.items()
    ]


def _render(title: str, points: Sequence[Point], sources: Sources) -> str:
    by_file = defaultdict(list)
    for point in points:
        by_file[point.file].append(point)
    parts = [
        f'<!doctype html><meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>',
        f"<h1>{escape(title)}</h1>",
        _table(map(_row, [_COLUMNS, *_summary(points)])),
        "<h2>Source files and functional groups</h2>",
    ]
    for file, own in sorted(by_file.items(), key=lambda item: (item[0] not in sources.contents, item[0])):
        scores = ((kind, Score.of(own, kind)) for kind in KINDS)
        told = ", ".join(f"{kind} {s.hit}/{s.hit + s.missed}" for kind, s in scores if s.hit + s.missed)
        if file in sources.contents:
            rows = _source_rows(sources.contents[file].decode(errors="replace"), own)
        else:
            rows = [_row((point.name, point.hits, _notes([point])), _state([point])) for point in own]
        parts.append(f"<details><summary><b>{escape(file)}</b>: {told}</summary>{_table(rows)}</details>")
    return "\n".join(parts)


def _source_rows(text: str, points: Sequence[Point]) -> list[str]:
    by_line = defaultdict(list)
    for point in points:
        by_line[point.line].append(point)
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        here = by_line[number]
        runs = max((point.hits for point in here if point.kind != "toggle"), default="")
        rows.append(_row((number, runs, line, _notes(here)), _state(here)))
    return rows


def _notes(points: Sequence[Point]) -> str:
    """What was not hit. The bits of a signal are counted, not listed."""
    groups: defaultdict[tuple[str, str, str], int] = defaultdict(int)
    for point in points:
        if not point.hits:
            groups[point.kind, re.sub(r"\[\d+\]|:\d->\d", "", point.name), point.waiver or ""] += 1
    return "; ".join(
        f"{count} {kind} of {name} " + (f"waived: {waiver}" if waiver else "missed")
        for (kind, name, waiver), count in groups.items()
    )


def _state(points: Sequence[Point]) -> str:
    unhit = [point for point in points if not point.hits]
    if unhit:
        return "waived" if all(point.waiver for point in unhit) else "missed"
    return "hit" if points else ""


def _table(rows: Iterable[str]) -> str:
    return f"<table>{''.join(rows)}</table>"


def _row(cells: Iterable[object], state: str = "") -> str:
    return f'<tr class="{state}">{"".join(f"<td>{escape(str(cell))}</td>" for cell in cells)}</tr>'
