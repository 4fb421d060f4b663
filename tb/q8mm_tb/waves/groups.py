"""The signals to show. They come from the file's own hierarchy, so they follow the RTL, ours or a user's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from q8mm.errors import Error, ToolError
from q8mm.simulator.top import CORE_TOP, UNIT_TOP
from q8mm_tb.waves.focus import FAILED_INSTANCE, NO_FAILURE, Focus

# The top's ports.
_CHANNELS = {
    "clock": r"clk_i|rst_ni|irq_o",
    "register_port": r"s_axil_(?!a[rw]prot).*",
    "memory_read": r"m_axi_(ar(valid|ready|addr|len)|r(?!id).*)",
    "memory_write": r"m_axi_(aw(valid|ready|addr|len)|w.*|b(?!id).*)",
    "blocks": r"in_.*",
    "results": r"out_.*",
}
# Our stages, in the order in which a job meets them, with how the path of each one's instance ends.
_STAGES = {
    **{name: f"u_{name}" for name in ("host", "queue", "planner", "reader", "load", "superblocks", "sparse")},
    "floats": "g_floats.u_floats",
    "sums": "u_seeds",
    **{name: f"u_{name}" for name in ("sequencer", "accumulate", "combine", "compute")},
    "add": "g_add.u_plus",
    "scale": "g_scale.u_times",
    "relu": "u_relu",
    "lookup": "u_table",
    "exp": "u_exp",
    "mul": "g_mul.u_times",
    "quantize": "u_quantize",
    "rows": "u_reduce",
    **{name: f"u_{name}" for name in ("scan", "fused", "store", "drain", "writer")},
}
_MOST_LANES = 8


@dataclass(frozen=True)
class Signal:
    label: str
    path: str
    """As wellen names it, which Surfer reads files with."""
    written: str
    """As the file has it. The two differ for the elements of an array."""
    width: int
    direction: str
    """`Input`, `Output`, or another word for a signal inside its module."""
    is_enum: bool

    @classmethod
    def of(cls, var: Any, label: str, written: str) -> "Signal":
        return cls(label, var.full_name, written, var.bitwidth, var.direction, bool(var.enum_type))

    @property
    def is_port(self) -> bool:
        return self.direction in ("Input", "Output")


def read_groups(path: Path, focus: Focus = NO_FAILURE) -> dict[str, list[Signal]]:
    """Each bus's ports, each stage's outputs and states, and all signals of an instance that failed."""
    scopes = _scopes(path)
    top = next((scope for scope in scopes if scope.name in (CORE_TOP, UNIT_TOP)), None)
    if top is None:
        raise Error(f"{path} has no module {CORE_TOP} or {UNIT_TOP}")

    def signals(module: Any) -> Iterator[Signal]:
        return _signals(module, module, focus.lane)

    ports = [signal for signal in signals(top) if signal.is_port]
    groups = {
        name: [s for s in ports if re.fullmatch(pattern, s.label)] for name, pattern in _CHANNELS.items()
    }
    modules = sorted(filter(_is_instance, scopes), key=lambda scope: scope.full_name.count("."))
    stages = {
        name: scope
        for name, end in _STAGES.items()
        for scope in [each for each in modules if each.full_name.endswith(f".{end}")][:1]
    }
    for scope in _instances(top):  # Those of a user's core. Of many lanes, the first.
        if not scope.name.endswith(("gate", "axi_check")):
            stages.setdefault(scope.name.removeprefix("u_"), scope)
    for name, scope in stages.items():
        shown = (s for s in signals(scope) if s.direction == "Output" or (s.is_enum and "." not in s.label))
        groups[name] = sorted(
            (s for s in shown if not s.label.startswith("regs_")),
            key=lambda s: s.label.startswith("pass_o."),  # A long struct.
        )
    if focus.instance:  # The path may go on into a named block.
        wanted = f"{focus.instance[focus.instance.find(top.name) :]}."
        around = [scope for scope in modules if wanted.startswith(f"{scope.full_name}.")]
        groups[FAILED_INSTANCE] = [signal for scope in around[-1:] for signal in signals(scope)]
    first = ("clock", *focus.groups) if focus.markers else ()  # So that they are on the screen.
    return {name: groups[name] for name in (*first, *groups) if groups.get(name)}


def _scopes(path: Path) -> list[Any]:
    try:
        import pywellen
    except ImportError as error:
        raise ToolError("reading waves needs pywellen: pip install 'q8mm[tb]'") from error
    if not path.is_file() or not path.stat().st_size:
        raise Error(f"there are no waves in {path}")
    try:
        return list(pywellen.Waveform(str(path)).all_scopes())
    except RuntimeError as error:
        raise Error(f"cannot read {path} as waves: {error}") from error


def _is_instance(scope: Any) -> bool:
    """Verilator also calls a generate block a module, but that has no ports."""
    return scope.scope_type == "module" and any(var.direction in ("Input", "Output") for var in scope.vars())


def _instances(scope: Any) -> Iterator[Any]:
    for inner in scope.scopes():
        yield from [inner] if _is_instance(inner) else _instances(inner)


def _signals(scope: Any, module: Any, lane: tuple[int, int]) -> Iterator[Signal]:
    """With each member of a struct, and of an array the lanes around `lane`."""
    for var in scope.vars():
        if var.var_type != "Parameter":
            yield Signal.of(var, var.full_name.removeprefix(f"{module.full_name}."), var.full_name)
    for inner in scope.scopes():
        if inner.scope_type == "struct":
            yield from _signals(inner, module, lane)
        elif inner.scope_type != "module" and scope is module:
            yield from _lanes(inner, inner.name, module, lane)
        elif inner.name == "of":  # The lanes' registers are arrays in a struct.
            for each in _lanes(inner, inner.name, module, lane):
                yield replace(each, label=f"{scope.name}.{each.label}")


def _lanes(array: Any, name: str, module: Any, lane: tuple[int, int]) -> Iterator[Signal]:
    parts = {inner.name: inner for inner in array.scopes()}
    part = parts.get(f"[{lane[0]}]", parts.get("[0]"))
    if part is None:
        words = [var for var in array.all_vars() if var.var_type != "Parameter"]
        first = lane[1] - lane[1] % _MOST_LANES if lane[1] < len(words) else 0
        for index in range(first, first + _MOST_LANES):
            label = f"{name}[{index}]"
            for var in words:
                if var.full_name.rstrip(".").endswith(f"[{index}]"):
                    yield Signal.of(var, label, f"{array.full_name}.{label}")
    elif part.scope_type == "struct":
        yield from _signals(part, module, lane)
    else:
        yield from _lanes(part, name + part.name, module, lane)
