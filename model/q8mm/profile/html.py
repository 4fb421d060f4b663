"""Reports as HTML pages that need no other file, no script and no network."""

import io
from collections.abc import Iterable
from html import escape

from matplotlib.figure import Figure

from q8mm.profile.tables import TextTable
from q8mm.tools.outputs import OutputKind, marked

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; overflow-wrap: anywhere; }
p, li { max-width: 52rem; overflow-wrap: anywhere; }
section { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .45rem; text-align: right; border-bottom: 1px solid #dde2e8; }
td { white-space: nowrap; }
th { white-space: pre-line; vertical-align: bottom; border-bottom-color: #1c2430; }
th:first-child, td:first-child { text-align: left; padding-left: 0; }
svg { width: 100%; min-width: 40rem; max-width: 57rem; height: auto; margin-top: 1rem; }
"""


def kind(command: str) -> OutputKind:
    mark = marked(b"<!doctype html>", f": q8mm {command}</title>".encode())
    return OutputKind(f"a page from `q8mm {command}`", mark)


def page(command: str, model: str, parts: Iterable[str], assumptions: Iterable[str]) -> str:
    """`parts` are HTML, and all else is text."""
    items = "".join(f"<li>{escape(text)}</li>" for text in assumptions)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(model)}: q8mm {command}</title>
<style>{_STYLE}</style>
<h1>{escape(model)} on q8mm</h1>
{"".join(parts)}
<h2>Assumptions</h2>
<ul>{items}</ul>
</html>
"""


def table(text: TextTable) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    rows = row("th", text.columns) + "".join(row("td", cells) for cells in text.rows)
    return f"<h2>{escape(text.title)}</h2>\n<section><table>\n{rows}</table></section>\n"


def picture(figure: Figure, label: str) -> str:
    drawn = io.StringIO()
    figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = drawn.getvalue()
    svg = svg[svg.index("<svg") :].replace("<svg", f'<svg role="img" aria-label="{escape(label)}"', 1)
    return f"<section>{svg}</section>\n"
