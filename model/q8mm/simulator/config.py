"""Configurations: the core's parameters and the memory's timing. The named ones are defined here alone."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any

from q8mm.formats import FORMATS, get_format
from q8mm.simulator.dram import DRAMS, Dram

WEIGHT_FORMATS = tuple(name for name, spec in FORMATS.items() if spec.holds_weights)
MODES = ("sparse", "sums", "add", "relu", "lookup", "quantize")
"""The features that a job can use, in the order of their bits in `mode`. They also act in this order."""
FEATURES = (*MODES, "queue", "mul", "floats", "rows")
"""In the order of their bits in `capability.features`."""
LANE_VALUES = 32
"""The products that one lane of the array sums in a cycle."""
MOST_UNIT_ROWS = 1024

# Each field's parameter in the RTL, with its least and greatest value. All are powers of two.
GEOMETRY = {
    "rows": ("Rows", 1, 32),
    "cols": ("Cols", 1, 32),
    "bus_bytes": ("BusBytes", 4, 128),
    "tile_m": ("TileM", 32, 512),
    "tile_n": ("TileN", 32, 512),
    "chunk_blocks": ("ChunkBlocks", 4, 64),
}
_TIMING = {
    "read_latency": (1, 100_000),
    "write_latency": (1, 100_000),
    "outstanding": (1, 1024),
    "cores": (1, 64),
}
_LEAST_BANDWIDTH = 0.001
_MOST_CLOCK_MHZ = 5000
_IDEAL = "ideal"
_SETS = {"formats": WEIGHT_FORMATS, "features": FEATURES}


def whole_number(name: str, value: Any) -> int:
    try:
        return int(operator.index(value))
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


@dataclass(frozen=True)
class Config:
    """A core and its memory. The defaults are those of `default`."""

    rows: int = 8
    """Weight rows a cycle."""
    cols: int = 8
    """Activation rows a cycle."""
    bus_bytes: int = 64
    """0 for a bare unit, which has no bus."""
    tile_m: int = 128
    tile_n: int = 128
    chunk_blocks: int = 32
    formats: tuple[str, ...] = WEIGHT_FORMATS
    features: tuple[str, ...] = FEATURES

    read_latency: int = 64
    """Cycles from a read address to its first beat."""
    write_latency: int = 64
    """Cycles from a write's last beat to its response."""
    outstanding: int = 32
    """Bursts in flight each way."""
    bandwidth: float = 1.0
    """Beats a cycle, each way."""
    memory: str = _IDEAL
    """Or the name of a DRAM, whose timing then takes the place of the two latencies."""
    clock_mhz: float = 250.0
    """It turns a DRAM's timing into cycles, and cycles into projected time."""
    cores: int = 1
    """Each has a memory channel of its own, and takes a share of every matmul's N."""

    def __post_init__(self) -> None:
        for name in (*GEOMETRY, *_TIMING):
            object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        for name in _SETS:
            if isinstance(getattr(self, name), str):
                raise TypeError(f"{name} is a tuple of names, such as ({getattr(self, name)!r},)")
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name, (_, least, most) in () if self.is_unit else GEOMETRY.items():
            value = getattr(self, name)
            if not least <= value <= most or value.bit_count() != 1:
                raise ValueError(f"{name} must be a power of two from {least} to {most}, not {value}")
        for name, (least, most) in _TIMING.items():
            if not least <= getattr(self, name) <= most:
                raise ValueError(f"{name} must be from {least} to {most}, not {getattr(self, name)}")
        if not _LEAST_BANDWIDTH <= self.bandwidth <= 1:
            raise ValueError(f"bandwidth must be from {_LEAST_BANDWIDTH} to 1, not {self.bandwidth}")
        if not 0 < self.clock_mhz <= _MOST_CLOCK_MHZ:
            raise ValueError(f"clock_mhz must be above 0 and at most {_MOST_CLOCK_MHZ}, not {self.clock_mhz}")
        for name in ("bandwidth", "clock_mhz"):
            object.__setattr__(self, name, float(getattr(self, name)))
        object.__setattr__(self, "memory", str(self.memory).lower())
        if self.memory not in (_IDEAL, *DRAMS):
            raise ValueError(
                f"unknown memory {self.memory!r}: the memories are {', '.join((_IDEAL, *DRAMS))}"
            )
        if self.dram and (self.read_latency, self.write_latency) != (
            Config.read_latency,
            Config.write_latency,
        ):
            raise ValueError(f"{self.memory} has latencies of its own: set them only for the ideal memory")
        chosen = {get_format(name).name for name in self.formats}
        if self.is_unit:
            fits = 1 <= min(self.rows, self.cols) <= max(self.rows, self.cols) <= MOST_UNIT_ROWS
            if not fits or len(chosen.intersection(WEIGHT_FORMATS)) != 1 or self.features:
                raise ValueError(
                    f"bus_bytes=0 means a bare unit, with 1 to {MOST_UNIT_ROWS} rows and cols, "
                    "one format and no features"
                )
        elif "q8_0" not in chosen or not chosen.issubset(WEIGHT_FORMATS):
            raise ValueError(f"formats must have q8_0, and be among {', '.join(WEIGHT_FORMATS)}")
        object.__setattr__(self, "formats", tuple(name for name in WEIGHT_FORMATS if name in chosen))
        if unknown := set(self.features) - set(FEATURES):
            raise ValueError(f"unknown feature {min(unknown)!r}: the features are {', '.join(FEATURES)}")
        object.__setattr__(self, "features", tuple(name for name in FEATURES if name in self.features))

    @property
    def is_unit(self) -> bool:
        return self.bus_bytes == 0

    @property
    def dram(self) -> Dram | None:
        return DRAMS.get(self.memory)

    @property
    def macs_per_cycle(self) -> int:
        """Of one core."""
        return self.rows * self.cols * (FORMATS[self.formats[0]].block if self.is_unit else LANE_VALUES)

    @property
    def peak_macs(self) -> int:
        """In a cycle, of all cores."""
        return self.macs_per_cycle * self.cores

    def tile(self, *, superblocks: bool) -> tuple[int, int]:
        """M and N of a whole tile. One of superblocks is smaller: it has nine sums for each output."""
        if not superblocks:
            return self.tile_m, self.tile_n
        return max(self.tile_m // 2, self.cols), self.tile_n * 3 // 4 if self.tile_n >= 128 else self.tile_n

    @property
    def chunk_steps(self) -> int:
        """The cycles that the array computes for on one chunk of a whole tile."""
        return self.tile_m * self.tile_n * self.chunk_blocks // (self.rows * self.cols)

    @property
    def parameters(self) -> dict[str, int | str]:
        """The parameters of `q8_0_matmul`, each as a tool's command line takes it.

        A complete set is the RTL's own default and is left out, so that a core with fewer still builds.
        """
        parameters = {parameter: getattr(self, name) for name, (parameter, _, _) in GEOMETRY.items()}
        if self.formats != WEIGHT_FORMATS:
            bits = sum(1 << FORMATS[name].ggml_type for name in self.formats)
            parameters["Formats"] = f"64'h{bits:x}"  # A bare number would have 32 bits.
        if self.features != FEATURES:
            parameters["Features"] = sum(1 << FEATURES.index(name) for name in self.features)
        return parameters

    @property
    def name(self) -> str:
        """The shortest text from which `get_config` makes this configuration."""

        def spelled(name: str) -> list[str]:
            values = {field.name: getattr(self, field.name) for field in fields(self)}
            changed = {key: value for key, value in values.items() if value != getattr(_BASES[name], key)}
            return [name, *(f"{key}={_spell(key, value)}" for key, value in changed.items())]

        shortest = spelled("unit") if self.is_unit else min(map(spelled, CONFIGS), key=len)
        return ",".join(shortest)


CONFIGS: Mapping[str, Config] = MappingProxyType(
    {
        "default": Config(),
        "tiny": Config(
            rows=2,
            cols=1,
            bus_bytes=8,
            tile_m=32,
            tile_n=32,
            chunk_blocks=8,
            formats=("q8_0",),
            features=(),
            clock_mhz=130,
        ),
        "small": Config(rows=2, cols=2, bus_bytes=32, tile_m=32, tile_n=64, chunk_blocks=8, clock_mhz=90),
        "edge": Config(
            rows=4, cols=4, tile_m=64, formats=("q8_0", "q4_0", "q4_K", "q5_K", "q6_K"), features=("queue",)
        ),
        "large": Config(rows=16, cols=16, bus_bytes=128, tile_m=256, tile_n=256),
    }
)
UNIT = replace(CONFIGS["tiny"], rows=1, bus_bytes=0, clock_mhz=Config.clock_mhz)
"""A bare unit's own ports give it its rows, cols and format."""
_BASES = {**CONFIGS, "unit": UNIT}


def get_config(config: str | Config | None = None) -> Config:
    """A configuration from text such as `tiny` or `default,rows=4,formats=q8_0+q4_0,read_latency=200`.

    With none given, it is that of `Q8MM_CONFIG`, or else `default`.
    """
    if isinstance(config, Config):
        return config
    if config is None:
        config = os.environ.get("Q8MM_CONFIG") or "default"
    if not isinstance(config, str):
        raise TypeError(f"a configuration is a name or a Config, not {type(config).__name__}")
    words = _words(config) or [""]
    name = "default" if "=" in words[0] else words.pop(0)
    if name not in _BASES:
        raise ValueError(f"unknown configuration {name!r}: the named ones are {', '.join(CONFIGS)}")
    return replace(_BASES[name], **dict(map(_setting, words)))


def settings_in(text: str) -> dict[str, Any]:
    """Those of text such as `rows=4,memory=hbm2`, by the names of `Config`'s fields."""
    return dict(map(_setting, _words(text)))


def _words(text: str) -> list[str]:
    return [word.strip().lower() for word in text.split(",") if word.strip()]


def _setting(word: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in word.partition("="))
    defaults = vars(Config())
    if key not in defaults:
        raise ValueError(f"unknown setting {key!r}: the settings are {', '.join(defaults)}")
    if not equals:
        raise ValueError(f"{key} needs a value, as in {key}={_spell(key, defaults[key])}")
    if key in _SETS:
        names = tuple(filter(None, map(str.strip, text.split("+"))))
        return key, {"all": _SETS[key], "none": ()}.get(text, names)
    try:
        return key, type(defaults[key])(text)
    except ValueError:
        raise ValueError(f"{key} needs a number, not {text!r}") from None


def _spell(key: str, value: Any) -> str:
    if key not in _SETS:
        return str(value).removesuffix(".0")
    return "all" if value == _SETS[key] else "+".join(value) or "none"
