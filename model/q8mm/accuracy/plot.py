"""A study as one picture."""

import math
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from q8mm.accuracy.estimate import Estimate
from q8mm.accuracy.study import Study
from q8mm.accuracy.verdict import MARGIN, RESOLUTION

_SUBJECT, _CONTROL, _GGML = "tab:blue", "tab:orange", "tab:gray"
_LEAST_ERROR = 1e-8  # Errors below this lie on a linear stretch, so that 0 has a place.


def draw(study: Study) -> Figure:
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    title = f"{study.subject} on {Path(study.model).name}: {study.verdict.word}"
    figure.suptitle(title, parse_math=False, wrap=True, fontweight="bold")
    figure.supxlabel(
        f"Bars are one standard error. {study.scored_tokens} tokens were scored.", fontsize="small"
    )
    panels = figure.subplot_mosaic([["layers", name] for name in ("kl", "change", "top")])
    _layers(panels["layers"], study)
    ours, control = study.subject_scores, study.control_scores
    _pair(panels["kl"], "KL divergence from ggml, nats", ours.kl_divergence, control.kl_divergence)
    limit = MARGIN * (control.kl_divergence.value + RESOLUTION) - RESOLUTION
    panels["kl"].axvline(limit, color="tab:red", linestyle="--", label="harmless up to here")
    panels["kl"].set_xlim(left=0)
    panels["kl"].legend(loc="lower left", fontsize="small")
    _pair(panels["change"], "Perplexity, against ggml's", ours.perplexity_change, control.perplexity_change)
    panels["change"].axvline(0, color=_GGML)
    _pair(panels["top"], "Same top token as ggml", ours.same_top_token, control.same_top_token)
    panels["top"].axvline(1, color=_GGML)
    for name in ("change", "top"):
        panels[name].xaxis.set_major_formatter(PercentFormatter(1))
        panels[name].locator_params(axis="x", nbins=6)
    return figure


def _layers(axes: Axes, study: Study) -> None:
    for place, layer in enumerate(study.layers):
        _mark(axes, layer.error, place - 0.12, _SUBJECT, None if place else "subject")
        _mark(axes, layer.ggml_error, place + 0.12, _GGML, None if place else "ggml")
    axes.set_yticks(range(len(study.layers)), [layer.kind for layer in study.layers], parse_math=False)
    axes.set_ylim(len(study.layers) - 0.5, -0.5)
    axes.set_xscale("symlog", linthresh=_LEAST_ERROR)
    errors = [each.value for layer in study.layers for each in (layer.error, layer.ggml_error)]
    axes.set_xlim(0, 10 * max([_LEAST_ERROR, *filter(math.isfinite, errors)]))
    axes.set_title("RMS error of one matmul, as a share of the exact sum")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.06), ncols=2, frameon=False)


def _pair(axes: Axes, title: str, ours: Estimate, control: Estimate) -> None:
    _mark(axes, ours, 0, _SUBJECT)
    _mark(axes, control, 1, _CONTROL)
    axes.set_yticks([0, 1], ["subject", "control"])
    axes.set_ylim(2.2, -0.7)
    axes.set_title(title)
    axes.grid(alpha=0.3)


def _mark(axes: Axes, estimate: Estimate, place: float, color: str, label: str | None = None) -> None:
    if math.isfinite(estimate.value):
        axes.errorbar(
            estimate.value, place, xerr=estimate.error, fmt="o", color=color, capsize=3, label=label
        )
    else:
        axes.text(0.5, place, "not finite", color=color, transform=axes.get_yaxis_transform(), va="center")
