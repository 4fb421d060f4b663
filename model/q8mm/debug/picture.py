"""A timeline as a picture: the read bus, the array and the write bus over the job's cycles."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from q8mm.debug.timeline import Timeline
from q8mm.tools.pictures import PictureKind

PICTURE = PictureKind("q8mm timeline")

# The counters that share out the cycles, from the bottom up, in colours that the colour-blind can tell apart.
ACTIVITIES = {
    "compute_cycles": ("computing", "#009e73"),
    "load_stalls": ("waiting for operands", "#0072b2"),
    "store_stalls": ("waiting for room for results", "#d55e00"),
    "sum_stalls": ("waiting for the adders", "#f0e442"),
    "idle_cycles": ("no pass", "#bbbbbb"),
}


def draw(timeline: Timeline, path: Path, title: str) -> None:
    edges, counts = timeline.edges, timeline.counts
    figure = Figure(figsize=(11, 5.5), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    load, array, store = figure.subplots(3, sharex=True, height_ratios=(1, 2.2, 1))

    for axes, name, label in (
        (load, "read_beats", "load\n(R beats)"),
        (store, "write_beats", "store\n(W beats)"),
    ):
        axes.stairs(counts[name] / np.diff(edges), edges, fill=True, color="#556070")
        axes.set_ylabel(label)

    # The counters are read a few cycles apart, so those of a bin add up to only about its length.
    whole = np.maximum(np.sum([counts[name] for name in ACTIVITIES], axis=0), 1e-9)
    below = np.zeros_like(whole)
    for name, (label, colour) in ACTIVITIES.items():
        above = below + counts[name] / whole
        share = counts[name].sum() / whole.sum()
        array.stairs(above, edges, baseline=below, fill=True, color=colour, label=f"{label} {share:.1%}")
        below = above
    array.set_ylabel("array")

    for axes in (load, array, store):
        axes.set(xlim=(0, edges[-1]), ylim=(0, 1), yticks=(0, 0.5, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    store.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    store.set_xlabel("simulated cycle")
    figure.legend(loc="outside lower center", ncols=len(ACTIVITIES), frameon=False, fontsize="small")
    PICTURE.save(figure, path)
