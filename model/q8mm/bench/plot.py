"""The benchmark as one picture, with a panel for each table that names columns to draw."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from q8mm.bench.columns import COLUMNS
from q8mm.bench.suite import Table
from q8mm.tools.pictures import PictureKind

PLOT = PictureKind("q8mm bench")

_PANEL_INCHES = (6.0, 4.0)
_MOST_ACROSS = 3
_MARKERS = "os^D"
_LOG_SPREAD = 20


def draw(tables: Sequence[Table], path: Path, title: str) -> None:
    drawn = [table for table in tables if table.plot and table.rows]
    if not drawn:
        raise ValueError("these suites have nothing to plot")
    across = min(math.ceil(math.sqrt(len(drawn))), _MOST_ACROSS)
    down = math.ceil(len(drawn) / across)
    figure = Figure(figsize=(across * _PANEL_INCHES[0], down * _PANEL_INCHES[1]), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    for place, table in enumerate(drawn, 1):
        _panel(figure.add_subplot(down, across, place), table)
    PLOT.save(figure, path)


def _panel(axes: Axes, table: Table) -> None:
    """A dot plot: one line for each row, and one mark on it for each column."""
    values: list[float] = []
    for key, marker in zip(table.plot, _MARKERS, strict=False):
        points = {y: float(x) for y, row in enumerate(table.rows) if (x := row[key]) is not None}
        label = COLUMNS[key].heading.replace("\n", " ")
        axes.plot(list(points.values()), list(points), marker, label=label, clip_on=False)
        values += points.values()
    names = [key for key in ("shape", "format", "backend", "what") if key in table.rows[0]]
    names = [key for key in names if len({row[key] for row in table.rows}) > 1] or names[:1]
    axes.set_yticks(range(len(table.rows)), [" ".join(str(row[key]) for key in names) for row in table.rows])
    axes.set_ylim(len(table.rows) - 0.5, -0.5)
    if COLUMNS[table.plot[0]].spec.endswith("%"):
        axes.set_xlim(0, 1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    elif max(values) > _LOG_SPREAD * min(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, 1.1 * max(values))
    axes.set_title(table.title)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2, frameon=False)
