"""A profile as one HTML page."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, PercentFormatter, StrMethodFormatter

from q8mm.profile import html
from q8mm.profile.projection import CoreProfile, Profile
from q8mm.profile.system import PARTS
from q8mm.profile.tables import tables

PAGE = html.kind("profile")

_MARKERS = {"prefill": "o", "decode": "^"}
_MARGIN = 3  # The factor by which the roofs reach past the outermost points.


def page(profile: Profile) -> str:
    summary, time, *details = map(html.table, tables(profile))
    parts = [summary, time, _time(profile)]
    if cores := [core for core in profile.cores if core.bytes_per_cycle]:
        words = (
            "Each mark is a kind of layer. Near the slope the bus is the limit, and near the flat the array."
        )
        parts += [f"<h2>Roofline</h2>\n<p>{words}</p>", _roofline(cores)]
    return html.page("profile", profile.model, [*parts, *details], profile.assumptions)


def _time(profile: Profile) -> str:
    phases = {f"{core.config}\n{name}": it for core in profile.cores for name, it in core.phases.items()}
    figure = Figure(figsize=(9.5, 0.9 + 0.5 * len(phases)), layout="constrained")
    axes, left = figure.subplots(), [0.0] * len(phases)
    for part in PARTS:
        shares = [phase.time[part] / phase.seconds for phase in phases.values()]
        axes.barh(list(phases), shares, left=left, label=part)
        left = [before + share for before, share in zip(left, shares, strict=True)]
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=len(PARTS), frameon=False)
    return html.picture(figure, "Where the time goes")


def _roofline(cores: list[CoreProfile]) -> str:
    figure = Figure(figsize=(9.5, 4.6), layout="constrained")
    axes = figure.subplots()
    ridges = [core.macs_per_cycle / core.bytes_per_cycle for core in cores]
    loads = [load for core in cores for phase in core.phases.values() for load in phase.kinds.values()]
    spread = ridges + [load.macs_per_byte for load in loads if load.macs_per_byte]
    left, right = min(spread) / _MARGIN, max(spread) * _MARGIN
    for core, ridge in zip(cores, ridges, strict=True):
        peak = core.cores * core.macs_per_cycle * core.clock_mhz / 1e3
        (roof,) = axes.loglog([left, ridge, right], [peak * left / ridge, peak, peak], label=core.config)
        for name, phase in core.phases.items():
            xs = [load.macs_per_byte or 0 for load in phase.kinds.values()]
            ys = [load.utilization * peak for load in phase.kinds.values()]
            axes.plot(xs, ys, _MARKERS[name], color=roof.get_color(), fillstyle="none", markersize=8)
    for name in cores[0].phases:
        axes.plot([], [], _MARKERS[name], color="gray", fillstyle="none", label=name)
    axes.set(xlabel="MACs per byte on the bus", ylabel="projected GMAC/s", xlim=(left, right))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(LogFormatter(labelOnlyBase=False))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return html.picture(figure, "Roofline")
