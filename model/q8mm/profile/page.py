"""A profile as one HTML page that needs no other file, no script and no network."""

import io
from html import escape

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from q8mm.profile.projection import Profile
from q8mm.profile.tables import TextTable, tables
from q8mm.tools.outputs import OutputKind, marked

PAGE = OutputKind("a page from `q8mm profile`", marked(b"<!doctype html>", b": q8mm profile</title>"))

_MARKERS = {"prefill": "o", "decode": "^"}
_MARGIN = 3  # The factor by which the roofs reach past the outermost points.
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
section { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #dde2e8; }
th { white-space: pre-line; vertical-align: bottom; border-bottom-color: #1c2430; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
svg { max-width: 100%; height: auto; }
"""


def page(profile: Profile) -> str:
    summary, *details = map(_table, tables(profile))
    title = escape(profile.model)
    assumptions = "".join(f"<li>{escape(text)}</li>" for text in profile.assumptions)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}: q8mm profile</title>
<style>{_STYLE}</style>
<h1>{title} on q8mm</h1>
{summary}
<h2>Roofline</h2>
<p>Each mark is a kind of layer. Near the slope the bus is the limit, and near the flat the array.</p>
{_roofline(profile)}
{"".join(details)}
<h2>Assumptions</h2>
<ul>{assumptions}</ul>
</html>
"""


def _table(table: TextTable) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    rows = row("th", table.columns) + "".join(row("td", cells) for cells in table.rows)
    return f"<h2>{escape(table.title)}</h2>\n<section><table>\n{rows}</table></section>\n"


def _roofline(profile: Profile) -> str:
    figure = Figure(figsize=(9.5, 4.6), layout="constrained")
    axes = figure.subplots()
    giga = profile.clock_mhz / 1e3
    ridges = [core.macs_per_cycle / core.bytes_per_cycle for core in profile.cores]
    phases = [phase for core in profile.cores for phase in core.phases.values()]
    spread = ridges + [load.macs_per_byte for phase in phases for load in phase.kinds.values()]
    left, right = min(spread) / _MARGIN, max(spread) * _MARGIN
    for core, ridge in zip(profile.cores, ridges, strict=True):
        peak = core.macs_per_cycle * giga
        (roof,) = axes.loglog([left, ridge, right], [peak * left / ridge, peak, peak], label=core.config)
        for name, phase in core.phases.items():
            xs = [load.macs_per_byte for load in phase.kinds.values()]
            ys = [load.utilization * peak for load in phase.kinds.values()]
            axes.plot(xs, ys, _MARKERS[name], color=roof.get_color(), fillstyle="none", markersize=8)
    for name in profile.cores[0].phases:
        axes.plot([], [], _MARKERS[name], color="gray", fillstyle="none", label=name)
    axes.set(xlabel="MACs per byte on the bus", ylabel=f"projected GMAC/s at {profile.clock_mhz:g} MHz")
    axes.set_xlim(left, right)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    drawn = io.StringIO()
    figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = drawn.getvalue()
    return svg[svg.index("<svg") :].replace("<svg", '<svg role="img" aria-label="Roofline"', 1)
