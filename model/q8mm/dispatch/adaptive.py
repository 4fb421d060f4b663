"""The adaptive policy: the CPU path's time against the projected time of the hardware.

It times nothing itself. All comes from a saved calibration, so a file gives the same routes everywhere.
`q8mm.bench.calibrate` makes one.
"""

import bisect
import functools
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from q8mm.dispatch.route import Route
from q8mm.formats import get_format
from q8mm.formats.blocks import FLOAT_BYTES
from q8mm.tools.outputs import OutputKind, marked

VERSION = 1
"""Of the saved file. Every later release must still read the earlier ones."""

_KIND = "q8mm calibration"
CALIBRATION = OutputKind("a calibration", marked(b"{", f'"kind": "{_KIND}"'.encode()))


@dataclass(frozen=True)
class Hardware:
    """What the user states of the hardware, because no simulation of the core can tell it."""

    clock_mhz: float
    launch_us: float = 10.0
    """To write the registers and take the interrupt."""
    link_gb_s: float = 8.0
    """Between the host's memory and the core's. Activations and results cross it; weights stay put."""

    def __post_init__(self) -> None:
        for name in ("clock_mhz", "link_gb_s"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be a number above 0, not {getattr(self, name)}")
        if not 0 <= self.launch_us < math.inf:
            raise ValueError(f"launch_us must be a number, 0 or more, not {self.launch_us}")

    def seconds(self, shape: tuple[int, int, int], format: str, cycles: float, quantizing: float) -> float:
        """The projected time from float activations to results, with nothing overlapped."""
        m, n, k = shape
        moved = m * (get_format(format).activation.row_bytes(k) + n * FLOAT_BYTES)
        transfer = moved / (self.link_gb_s * 1e9)
        return quantizing + self.launch_us / 1e6 + transfer + cycles / (self.clock_mhz * 1e6)


@dataclass(frozen=True)
class Grid:
    """A cost, known at every combination of some sizes."""

    axes: tuple[tuple[int, ...], ...]
    values: tuple[float, ...]
    """The last axis runs fastest."""

    def __post_init__(self) -> None:
        if not all(axis and axis[0] > 0 and list(axis) == sorted(set(axis)) for axis in self.axes):
            raise ValueError(f"a grid's sizes must be above 0 and rise, unlike {self.axes}")
        if len(self.values) != math.prod(map(len, self.axes)):
            raise ValueError(f"{len(self.values)} values do not fill a grid of {self.axes}")
        if not all(0 <= value < math.inf for value in self.values):
            raise ValueError("a grid's costs must be numbers, 0 or more")

    def at(self, *sizes: int) -> float:
        """Linear in each size between the points, constant below them, and in proportion beyond them."""
        corners = [(0, 1.0)]
        for axis, size in zip(self.axes, sizes, strict=True):
            corners = [
                (index * len(axis) + place, weight * share)
                for place, share in _neighbours(axis, size)
                for index, weight in corners
            ]
        return math.fsum(self.values[index] * weight for index, weight in corners)


def _neighbours(axis: Sequence[int], size: int) -> list[tuple[int, float]]:
    above = bisect.bisect_right(axis, size)
    if above == 0:
        return [(0, 1.0)]
    if above == len(axis):
        return [(above - 1, size / axis[-1])]
    share = (size - axis[above - 1]) / (axis[above] - axis[above - 1])
    return [(above - 1, 1 - share), (above, share)]


@dataclass(frozen=True)
class Costs:
    """What was measured for one format of weights."""

    cpu_seconds: Grid
    """Of the CPU path on quantised activations, by M, N and K."""
    quantize_seconds: Grid
    """By M and K. Either backend needs it."""
    cycles: Grid
    """Simulated, by M, N and K."""

    def __post_init__(self) -> None:
        if [len(grid.axes) for grid in (self.cpu_seconds, self.quantize_seconds, self.cycles)] != [3, 2, 3]:
            raise ValueError("a grid has the wrong number of axes")


@dataclass(frozen=True)
class Adaptive:
    """A calibration, and the `Policy` that follows from it."""

    config: str
    rtl_hash: str
    hardware: Hardware
    costs: Mapping[str, Costs]
    """By format."""

    def seconds(self, m: int, n: int, k: int, format: str) -> tuple[float, float]:
        """The CPU path's time and the hardware's projected time."""
        costs = self.costs[get_format(format).name]
        quantizing = costs.quantize_seconds.at(m, k)
        projected = self.hardware.seconds((m, n, k), format, costs.cycles.at(m, n, k), quantizing)
        return quantizing + costs.cpu_seconds.at(m, n, k), projected

    def decide(self, m: int, n: int, k: int, format: str) -> Route:
        if get_format(format).name not in self.costs:
            return Route("cpu", f"the calibration of {self.config} lacks {format}", "not calibrated")
        if 0 in (m, n, k):
            return Route("cpu", "there is nothing to multiply", "empty")
        cpu, projected = self.seconds(m, n, k, format)
        reason = (
            f"the CPU takes {cpu * 1e6:,.0f} µs, and {self.config} at {self.hardware.clock_mhz:g} MHz "
            f"a projected {projected * 1e6:,.0f} µs"
        )
        if projected < cpu:
            return Route("rtl", reason, "the hardware would be faster")
        return Route("cpu", reason, "the CPU is faster")

    def save(self, path: str | os.PathLike[str]) -> None:
        content = {"kind": _KIND, "version": VERSION, **asdict(self)}
        CALIBRATION.write(path, json.dumps(content) + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str], **hardware: float) -> Self:
        """A saved calibration. Any field of `Hardware`, such as `clock_mhz`, may be stated anew."""
        try:
            saved = cls._parse(json.loads(Path(path).expanduser().read_bytes()))
        except OSError as error:
            raise ValueError(f"cannot read the calibration {path}: {error.strerror}") from error
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is no usable calibration: {cause}") from error
        return replace(saved, hardware=replace(saved.hardware, **hardware))

    @classmethod
    def _parse(cls, content: Any) -> Self:
        if not isinstance(content, dict) or content.get("kind") != _KIND:
            raise ValueError("it was not made by `q8mm bench --calibrate`")
        if content["version"] != VERSION:
            raise ValueError(f"it has version {content['version']}, and this q8mm reads up to {VERSION}")

        def grid(axes: list[list[int]], values: list[float]) -> Grid:
            return Grid(tuple(map(tuple, axes)), tuple(values))

        costs = {
            format: Costs(**{name: grid(**fields) for name, fields in grids.items()})
            for format, grids in content["costs"].items()
        }
        return cls(content["config"], content["rtl_hash"], Hardware(**content["hardware"]), costs)


def saved_policy(path: str) -> Adaptive:
    """`Adaptive.load`, cheap enough for every matmul: the file is read again only if it has changed."""
    try:
        status = Path(path).expanduser().stat()
    except OSError:
        return Adaptive.load(path)
    return _load_once(path, status.st_ino, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=4)
def _load_once(path: str, *_: int) -> Adaptive:
    return Adaptive.load(path)
