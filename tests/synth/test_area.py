"""The area model: its fit, and its estimates against Yosys."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

from q8mm.simulator.config import CONFIGS, get_config
from q8mm.simulator.sources import read_sources
from q8mm.synth import area
from q8mm.synth.synthesis import synthesize
from q8mm.synth.targets import TARGETS
from support.figures import keep
from support.models import SCRIPTS

FIT = runpy.run_path(str(SCRIPTS / "fit_area.py"))


def test_the_fit_finds_costs_and_none_below_zero():
    sizes = np.random.default_rng(0).integers(1, 50, (7, 3))
    assert FIT["least_squares"](sizes, sizes @ (30, 0, 2)) == pytest.approx([30, 0, 2])
    assert FIT["least_squares"](sizes, sizes @ (30, 20, -1))[2] == 0


def test_more_of_anything_takes_no_less_logic():
    edge = CONFIGS["edge"]
    luts = area.estimate(edge).luts
    for change in ("rows=8", "cols=8", "bus_bytes=128", "formats=all", "features=all"):
        assert area.estimate(get_config(f"edge,{change}")).luts > luts
    assert area.estimate(replace(edge, cores=3)).luts == 3 * luts
    assert area.estimate(replace(edge, tile_m=512)).block_rams > area.estimate(edge).block_rams


@pytest.mark.nightly
@pytest.mark.parametrize("name", ["tiny", "edge"])
def test_it_is_within_15_percent_of_yosys_where_it_was_not_fitted(name):
    config = CONFIGS[name]
    assert config.parameters not in [get_config(sample).parameters for sample in FIT["SAMPLES"]]
    found = synthesize(config, read_sources(), TARGETS[area.FITTED_TARGET]).area
    wanted = {resource: getattr(found, resource) for resource in area.RESOURCES}
    figures = keep(f"estimate-{name}", {"estimated": vars(area.estimate(config)), "synthesised": wanted})
    assert figures["estimated"] == pytest.approx(wanted, rel=0.15), "run scripts/fit_area.py"
