"""Fit the area model to Yosys's figures for the shipped RTL, and write model/q8mm/synth/area.json.

Each sample is synthesised with its parts kept apart, so that one run gives a figure for each. Name the
parts that have changed, to fit only those.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from q8mm.simulator.config import get_config
from q8mm.simulator.sources import Sources, read_sources
from q8mm.synth.area import COSTS, FITTED_TARGET, RESOURCES, Structure
from q8mm.synth.synthesis import area_by_module, synthesize
from q8mm.synth.targets import TARGETS
from q8mm.tools.process import usable_cores

MODULES = {
    **{part: (f"q8mm_{part}",) for part in ("array", "buffer", "load", "store", "fused", "sparse")},
    "control": ("q8mm_host", "q8mm_planner", "q8mm_reader", "q8mm_sequencer"),  # And all that is in no other.
}
_K_QUANTS = "formats=q8_0+q4_0+q4_K+q5_K+q6_K"
_ALL = tuple(MODULES)
# The parts that each sample is for. None is a named configuration, so that those can test the model.
SAMPLES = {
    "tiny,rows=1,cols=2,bus_bytes=32,formats=all,features=all": _ALL,
    "tiny,rows=1,bus_bytes=64,formats=q8_0+q4_0+q4_1+q5_0+q5_1,features=sparse+queue+add": _ALL,
    f"tiny,rows=2,cols=8,bus_bytes=64,{_K_QUANTS}": ("buffer", "load", "store"),
    "tiny,rows=4,cols=2,bus_bytes=32,formats=q8_0+q4_0,features=queue,tile_m=128,chunk_blocks=32": _ALL,
    "tiny,rows=1": _ALL,
    f"tiny,rows=2,cols=2,{_K_QUANTS}": ("array",),
    f"tiny,rows=2,{_K_QUANTS}": ("array",),
    f"tiny,rows=1,{_K_QUANTS}": ("array",),
    "tiny,rows=2,cols=2,formats=q8_0+q4_0": ("array",),
}
# For each other target, the configuration whose whole area sets the factors.
OTHER_SAMPLES = {"ecp5": "tiny"}

Measured = dict[str, Counter[str]]
"""For each resource, each part's."""


def measure(sources: Sources, sample: str, parts: Collection[str]) -> Measured:
    apart = {MODULES[part][0]: part for part in parts if part != "control"}
    without = [module for part, modules in MODULES.items() if part not in parts for module in modules]
    found: Measured = defaultdict(Counter)
    for module, area in area_by_module(
        get_config(sample), sources, TARGETS[FITTED_TARGET], apart, without
    ).items():
        for resource in RESOURCES:
            found[resource][apart.get(module, "control")] += getattr(area, resource)
    return found


def least_squares(sizes: Sequence[Sequence[float]], wanted: Sequence[float]) -> list[float]:
    """Costs of 0 or more, for the least relative error. Every choice of terms to leave out is tried."""
    scale = np.maximum(wanted, max(wanted) / 10 + 1)
    a, b = np.array(sizes, float) / scale[:, None], wanted / scale
    fits = []
    for used in np.ndindex((2,) * a.shape[1]):
        costs = np.linalg.lstsq(a * used, b)[0].round(9)
        if costs.min() >= 0:
            fits.append((round(float(np.square(a @ costs - b).sum()), 9), sum(used), costs.tolist()))
    return [float(f"{cost:.4g}") + 0 for cost in min(fits)[2]]


def refit(costs: dict[str, Any], part: str, measured: Mapping[str, Measured]) -> None:
    samples = [sample for sample, parts in SAMPLES.items() if part in parts]
    for resource in RESOURCES:
        sizes = [Structure(get_config(sample), FITTED_TARGET).terms(resource).get(part) for sample in samples]
        if names := sizes[0]:
            wanted = [measured[sample][resource][part] for sample in samples]
            found = least_squares([list(each.values()) for each in sizes if each], wanted)
            costs["terms"][resource][part] = dict(zip(names, found, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(MODULES)} (default: all)")
    chosen = parser.parse_args().parts or list(MODULES)
    if unknown := set(chosen) - set(MODULES):
        parser.error(f"there is no part {min(unknown)}")
    sources, costs = read_sources(), json.loads(COSTS.read_bytes())
    with ThreadPoolExecutor(usable_cores()) as threads:
        runs = {
            sample: threads.submit(measure, sources, sample, own)
            for sample, parts in SAMPLES.items()
            if (own := [part for part in parts if part in chosen])
        }
    for part in chosen:
        refit(costs, part, {sample: run.result() for sample, run in runs.items()})
    for target, sample in OTHER_SAMPLES.items():
        core = Structure(get_config(sample), target)
        whole = synthesize(core.config, sources, TARGETS[target]).area
        costs["factors"][target] = {
            name: round(getattr(whole, name) / core.priced(name, costs["terms"][name]), 3)
            for name in RESOURCES
        }
    COSTS.write_text(json.dumps(costs, indent=1) + "\n")


if __name__ == "__main__":
    main()
