"""An exploration as one HTML page."""

from html import escape

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from q8mm.explore.exploration import Exploration
from q8mm.explore.tables import tables, verdict
from q8mm.profile import html

PAGE = html.kind("explore")


def page(result: Exploration) -> str:
    parts = [*(f"<p>{escape(text)}</p>\n" for text in verdict(result)), _front(result)]
    return html.page("explore", result.model, [*parts, *map(html.table, tables(result))], result.assumptions)


def _front(result: Exploration) -> str:
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    axes = figure.subplots()
    shares, rates = zip(*((each.share, each.estimated.goal) for each in result.front), strict=True)
    axes.step(shares, rates, "o-", where="post", fillstyle="none", label="estimated")
    if finalists := [(each.share, each.simulated.goal) for each in result.front if each.simulated]:
        axes.plot(*zip(*finalists, strict=True), "x", markersize=9, label="simulated")
    winner = result.winner.share, (result.winner.simulated or result.winner.estimated).goal
    axes.plot(*winner, "s", markersize=15, fillstyle="none", label="the winner")
    axes.set(xlabel="area, as a share of the scarcest resource", ylabel=f"projected tokens/s ({result.goal})")
    axes.set(xlim=(0, 1.03), ylim=(0, 1.1 * max(winner[1], *rates)))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return html.picture(figure, "Tokens a second against area")
