"""A bare unit: its shape, as the widths of its ports and its optional parameters give it."""

from dataclasses import dataclass, replace

from q8mm.errors import BuildError
from q8mm.formats import Format, get_format
from q8mm.simulator.config import MOST_UNIT_ROWS, UNIT, WEIGHT_FORMATS, Config
from q8mm.simulator.top import UNIT_TOP, Top, as_text

_MOST_TURNS = 1024
_FLOAT_BITS = 32


@dataclass(frozen=True)
class Unit:
    rows: int
    cols: int
    format: Format
    """Of the weights."""
    turns: int = 1
    """How many groups of `cols` × `rows` outputs take turns, block by block."""

    @classmethod
    def of(cls, config: Config, turns: int) -> "Unit":
        return cls(config.rows, config.cols, get_format(config.formats[0]), turns)

    def config(self, wanted: Config = UNIT) -> Config:
        """Of what is wanted, only the clock for projections applies to a unit."""
        formats = (self.format.name,)
        return replace(UNIT, rows=self.rows, cols=self.cols, formats=formats, clock_mhz=wanted.clock_mhz)

    @property
    def ports(self) -> dict[str, tuple[str, int]]:
        """Each one's direction and width."""
        return {
            "clk_i": ("input", 1),
            "rst_ni": ("input", 1),
            "in_valid_i": ("input", 1),
            "in_ready_o": ("output", 1),
            "in_w_i": ("input", self.rows * _bits(self.format)),
            "in_x_i": ("input", self.cols * _bits(self.format.activation)),
            "in_last_i": ("input", 1),
            "out_valid_o": ("output", 1),
            "out_ready_i": ("input", 1),
            "out_y_o": ("output", self.cols * self.rows * _FLOAT_BITS),
        }


def read_unit(top: Top) -> Unit:
    """Raises `BuildError`, with the header that the unit should have, if a port is wrong."""
    name = as_text(top.constants["WeightFormat"]) if "WeightFormat" in top.constants else "q8_0"
    if name.lower() not in map(str.lower, WEIGHT_FORMATS):
        names = ", ".join(f'"{name}"' for name in WEIGHT_FORMATS)
        raise BuildError(f"the parameter WeightFormat of {UNIT_TOP} must be one of {names}, not {name!r}")
    turns, spec = top.constants.get("Turns", 1), get_format(name)
    if not 1 <= turns <= _MOST_TURNS:
        raise BuildError(f"the parameter Turns of {UNIT_TOP} must be from 1 to {_MOST_TURNS}, not {turns}")

    def blocks(port: str, format: Format) -> int:
        """The nearest whole number, so that a width that is a little off is told the right one."""
        return max(round(top.ports.get(port, ("", 0))[1] / _bits(format)), 1)

    unit = Unit(blocks("in_w_i", spec), blocks("in_x_i", spec.activation), spec, turns)
    if max(unit.rows, unit.cols) > MOST_UNIT_ROWS:
        raise BuildError(f"{UNIT_TOP} may take {MOST_UNIT_ROWS} blocks at most on each of in_w_i and in_x_i")
    if faults := _faults(top, unit):
        header = ",\n".join(f"    {_declaration(name, *port)}" for name, port in unit.ports.items())
        raise BuildError(
            f"the ports of {UNIT_TOP} are wrong: {'; '.join(faults)}.\n"
            f"Rows = {unit.rows} blocks of {spec.name} ({_bits(spec)} bits each) and Cols = {unit.cols} of "
            f"{spec.activation.name} ({_bits(spec.activation)} bits each) need:\n"
            f"module {UNIT_TOP} (\n{header}\n);"
        )
    return unit


def _faults(top: Top, unit: Unit) -> list[str]:
    """Further outputs do no harm, and may help in debugging. Nothing would drive further inputs."""
    faults = []
    for name, (direction, width) in unit.ports.items():
        found_direction, found_width = top.ports.get(name, ("", 0))
        if not found_direction:
            faults.append(f"{name} is missing")
        elif found_direction != direction:
            faults.append(f"{name} must be an {direction}")
        elif found_width != width:
            found = f"has {found_width} bits" if found_width else "is not a packed vector"
            faults.append(f"{name} {found}, and must have {width}" + " bits" * (not found_width))
    extra = (name for name, port in top.ports.items() if name not in unit.ports and port[0] != "output")
    return [*faults, *(f"nothing would drive {name}" for name in extra)]


def _declaration(name: str, direction: str, width: int) -> str:
    return f"{direction:6} logic {f'[{width - 1}:0]' if width > 1 else '':9} {name}"


def _bits(format: Format) -> int:
    return 8 * format.block_bytes
