"""Where the multipliers of an ECP5 netlist are put."""

import random
import re
from itertools import count

import pytest

from q8mm.synth.floorplan import SITES, place_multipliers


def cell(kind, inputs, output):
    return {
        "type": kind,
        "attributes": {},
        "connections": {"A": inputs, "Z": [output]},
        "port_directions": {"A": "input", "Z": "output"},
    }


def places(sums, terms):
    """For each sum of products, in a shuffled netlist, the (x, y) of its multipliers."""
    nets, cells = count(2), {}
    for s in range(sums):
        total = "0"
        for t in range(terms):
            product, before, total = next(nets), total, next(nets)
            cells[f"multiply {s} {t}"] = cell("MULT18X18D", [next(nets), "0"], product)
            cells[f"add {s} {t}"] = cell("CCU2C", [before, product], total)
    place_multipliers({"cells": dict(random.Random(1).sample(sorted(cells.items()), len(cells)))})
    sites = [[cells[f"multiply {s} {t}"]["attributes"]["BEL"] for t in range(terms)] for s in range(sums)]
    return [[tuple(map(int, re.match(r"X(\d+)/Y(\d+)", site).groups())) for site in each] for each in sites]


@pytest.mark.parametrize("sums", [1, 3, 18, SITES // 4])
def test_the_products_of_a_sum_are_neighbours_and_none_shares_a_site(sums):
    found = places(sums, 4)
    assert len({site for sites in found for site in sites}) == 4 * sums
    for sites in found:
        xs, ys = zip(*sites, strict=True)
        assert max(xs) - min(xs) <= 12
        assert max(ys) - min(ys) <= 24
