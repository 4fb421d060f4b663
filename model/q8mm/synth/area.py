"""The area of a configuration of the shipped core, without running Yosys.

Each part of the core has terms that follow its structure: so many lanes, so many bits through multiplexers.
scripts/fit_area.py finds each term's cost from Yosys's figures for that part, and keeps it in area.json.
"""

import functools
import json
from dataclasses import fields
from math import ceil, log2
from pathlib import Path
from typing import Any

from q8mm.formats import FORMATS
from q8mm.formats.sparse import PANEL_ROWS
from q8mm.simulator.config import LANE_VALUES, Config
from q8mm.synth.boards import Resources
from q8mm.synth.targets import TARGETS

COSTS = Path(__file__).with_name("area.json")
FITTED_TARGET = "xcup"
"""For another target, each resource has a factor."""
RESOURCES = tuple(field.name for field in fields(Resources))

Terms = dict[str, dict[str, float]]
"""For each part, the size of each of its terms."""

_SUPER_BLOCKS = 8
_RAM_SHAPES = ((36, 512), (18, 1024), (9, 2048), (4, 4096))  # Bits × words, of 18 Kibit.
_DISTRIBUTED_WORDS = 32  # A deeper RAM of results becomes block RAM.
# Roughly the float operators that each stage has in a lane.
_OPERATORS = {"add": 1, "relu": 0.1, "lookup": 2, "quantize": 2, "mul": 1, "floats": 0.5, "rows": 3}


def estimate(config: Config, target: str = FITTED_TARGET) -> Resources:
    """Of all the configuration's cores."""
    costs, core = _costs(), Structure(config, target)
    factors = {} if target == FITTED_TARGET else costs["factors"][target]
    one = (core.priced(name, costs["terms"][name]) * factors.get(name, 1) for name in RESOURCES)
    return Resources(*(config.cores * round(each) for each in one))


@functools.cache
def _costs() -> Any:
    return json.loads(COSTS.read_bytes())


class Structure:
    """The sizes that the RTL derives from its parameters, in q8mm_pkg.sv and in the top module."""

    def __init__(self, config: Config, target: str) -> None:
        self.config, bus = config, config.bus_bytes
        specs = [FORMATS[name] for name in config.formats]
        self.singles = [spec.block_bytes for spec in specs if spec.block == LANE_VALUES]
        self.supers = [spec.block_bytes for spec in specs if spec.block != LANE_VALUES]
        self.offsets = any("m" in spec.fields for spec in specs)
        self.exponents = any("e" in spec.fields for spec in specs)
        self.lanes = config.rows * config.cols
        self.packed = TARGETS[target].packs_products and config.rows > 1 and not self.supers
        self.single_width = ceil(bus / min(self.singles))
        self.super_width = (
            _power_of_two(_SUPER_BLOCKS / max(min(self.supers) // bus, 1)) if self.supers else 0
        )
        self.record_width = min(max(bus // 16, 1), 4) * ("sparse" in config.features)
        self.width = max(self.single_width, self.super_width, self.record_width)
        self.spread = _power_of_two(max(self.single_width * 3 // 2, self.width))
        self.block_bits = 288 if self.offsets or self.supers else 272
        self.result_floats = max(config.rows, bus // 4)
        self.result_words = 4 * PANEL_ROWS // self.result_floats

    def terms(self, resource: str) -> Terms:
        return self._rams if resource == "block_rams" else self._logic

    def priced(self, resource: str, costs: Terms) -> float:
        terms = self.terms(resource)
        return sum(costs[part][name] * size for part, own in terms.items() for name, size in own.items())

    @functools.cached_property
    def _logic(self) -> Terms:
        config, supers, lanes = self.config, bool(self.supers), self.lanes
        bus, edges, features = config.bus_bytes, config.rows + config.cols, set(config.features)
        sides = [(side, max(side, self.spread)) for side in (config.rows, config.cols)]
        stage_lanes = min(bus // 4, 8 if "floats" in features and bus >= 64 else 4)
        shifts = log2(bus / (1 if self.exponents else 2))
        distributed = self.result_words <= _DISTRIBUTED_WORDS
        return {
            "array": {
                "base": 1,
                "lanes": lanes * (not self.packed),
                "packed lanes": lanes * self.packed,
                "superblocks": supers,
                "lanes of superblocks": lanes * supers,
                "rows of superblocks": config.rows * supers,
                "lanes with offsets": lanes * self.offsets,
            },
            "buffer": {
                "lanes": edges * self.block_bits,
                "writes": sum(banks * (self.width - 1) for _, banks in sides) * self.block_bits,
                "reads": sum(side * (banks - 1) for side, banks in sides) * self.block_bits,
                "headers": supers * edges,
            },
            "load": {
                "base": 1,
                "window": self.single_width * (36 + bus) * shifts,
                "unpackers": self.single_width * (len(self.singles) - 1),
                "window of superblocks": supers * (292 + bus) * log2(bus / 2),
                "unpackers of superblocks": self.super_width * (1 + len(self.supers)),
            },
            "store": {"base": 1, "bus": bus, "results": distributed * config.cols * self.result_floats},
            "fused": {
                "base": bool(features & {"sums", *_OPERATORS}),
                "stages": stage_lanes * sum(_OPERATORS.get(name, 0) for name in features),
            },
            "sparse": {"base": "sparse" in features, "blocks": self.record_width},
            "control": {
                "base": 1,
                "bus": bus,
                "queue": "queue" in features,
                "features": len(features - {"queue"}),
            },
        }

    @functools.cached_property
    def _rams(self) -> Terms:
        config = self.config
        pitch, sums = (
            max(config.chunk_blocks, _SUPER_BLOCKS * bool(self.supers)),
            config.tile_m * config.tile_n,
        )
        super_m, super_n = config.tile(superblocks=True)
        blocks = headers = 0
        for side, rows, super_rows, header_bits in (
            (config.rows, 4 * PANEL_ROWS, 4 * PANEL_ROWS, 176),
            (config.cols, 2 * config.tile_m, 2 * super_m, 256),
        ):
            banks = max(side, self.spread)
            blocks += banks * _block_rams(self.block_bits, rows // banks * pitch)
            if self.supers:
                headers += side * _block_rams(header_bits, super_rows // side * pitch // _SUPER_BLOCKS)
                sums = max(sums, (_SUPER_BLOCKS + 1) * super_m * super_n)
        results = self.result_floats // config.rows * _block_rams(32 * self.lanes, self.result_words)
        return {
            "array": {"sums": _block_rams(32 * self.lanes, sums // self.lanes)},
            "buffer": {"blocks": blocks, "headers": headers},
            "store": {"results": results * (self.result_words > _DISTRIBUTED_WORDS)},
            "fused": {"stages": self._logic["fused"]["stages"]},
        }


def _power_of_two(least: float) -> int:
    return 1 << (ceil(least) - 1).bit_length()


def _block_rams(bits: int, words: int) -> int:
    return min(ceil(bits / wide) * ceil(words / deep) for wide, deep in _RAM_SHAPES)
