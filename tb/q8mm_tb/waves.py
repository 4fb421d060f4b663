"""`q8mm-sim --view`: waves in Surfer or GTKWave, with the signals grouped by channel and by stage.

The groups come from the file's own hierarchy, so they follow any change to the RTL, and fit a user's core.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from q8mm.errors import Error, ToolError
from q8mm.simulator.top import CORE_TOP, UNIT_TOP

_BUILD = Path("build")

# The top's ports, and then the outputs of each stage, in the order in which a job meets them.
_CHANNELS = {
    "clock": r"clk_i|rst_ni|irq_o",
    "register_port": r"s_axil_(?!a[rw]prot).*",
    "memory_read": r"m_axi_(ar(valid|ready|addr|len)|r(?!id).*)",
    "memory_write": r"m_axi_(aw(valid|ready|addr|len)|w.*|b(?!id).*)",
    "blocks": r"in_.*",
    "results": r"out_.*",
}
_STAGES = (
    *("host", "queue", "planner", "reader", "load", "superblocks", "sparse"),
    *("compute", "accumulate", "fused", "store"),
)
_UNFOLDED = ("clock", "memory_read", "accumulate", "blocks", "results")
_MOST_LANES = 8

_GTKW_OPTIONS = ("--rcvar", "do_initial_zoom_fit yes", "--rcvar", "hier_max_level 0")
# The flags of a trace in GTKWave's save files.
_GTKW_HEX, _GTKW_BIT = 0x22, 0x28
_GTKW_GROUP, _GTKW_GROUP_END, _GTKW_FOLDED, _GTKW_HIDDEN = 0x800200, 0x1000200, 0x400000, 0x1000


@dataclass(frozen=True)
class Signal:
    label: str
    path: str
    """As wellen names it, which Surfer reads files with."""
    written: str
    """As the file has it. The two differ for the elements of an array."""
    width: int
    is_output: bool


def latest() -> Path:
    """The newest waves under build/, from a bench or from `q8mm trace`."""
    found = [*_BUILD.glob("*.fst"), *_BUILD.glob("sim/*/*.fst")]
    if not found:
        raise Error(
            "there are no waves under build/: run `make sim WAVES=1`, `q8mm-sim --waves` or `q8mm trace`"
        )
    return max(found, key=lambda path: path.stat().st_mtime_ns).resolve()


def view(path: Path, viewer: str | None = None) -> int:
    """Write the viewers' layouts beside the waves, open one viewer, and return its exit status."""
    path = path.expanduser().absolute()
    groups = read_groups(path)
    # Under names that no viewer saves to by itself, so that a user's own layout is safe.
    script, layout = (path.with_name(f"{path.stem}-stages{suffix}") for suffix in (".sucl", ".gtkw"))
    script.write_text("".join(f"{line}\n" for line in _surfer_script(groups)))
    layout.write_text("".join(f"{line}\n" for line in _gtkwave_layout(groups)))
    arguments = {"surfer": [path, "--command-file", script], "gtkwave": [*_GTKW_OPTIONS, path, layout]}
    wanted = [viewer] if viewer else list(arguments)
    for name in wanted:
        if program := shutil.which(name):
            print(f"Opening {path} in {name}")
            return subprocess.call([program, *map(str, arguments[name])])
    raise ToolError(
        f"{' or '.join(wanted)} must be on the PATH to show {path}. Debian has the package gtkwave."
    )


def read_groups(path: Path) -> dict[str, list[Signal]]:
    try:
        import pywellen
    except ImportError as error:
        raise ToolError("reading waves needs pywellen: pip install 'q8mm[tb]'") from error
    if not path.is_file() or not path.stat().st_size:
        raise Error(f"there are no waves in {path}")
    try:
        scopes = list(pywellen.Waveform(str(path)).all_scopes())
    except RuntimeError as error:
        raise Error(f"cannot read {path} as waves: {error}") from error
    top = next((scope for scope in scopes if scope.name in (CORE_TOP, UNIT_TOP)), None)
    if top is None:
        raise Error(f"{path} has no module {CORE_TOP} or {UNIT_TOP}")
    ports = list(_ports(top, top))
    groups = {
        name: [s for s in ports if re.fullmatch(pattern, s.label)] for name, pattern in _CHANNELS.items()
    }
    instances: dict[str, Any] = {}
    for name, scope in _stages(top, inside=False):
        instances.setdefault(name, scope)  # Of many lanes, the first.
    for name in sorted(instances, key=lambda name: (*_STAGES, name).index(name)):
        signals = _ports(instances[name], instances[name])
        outputs = (s for s in signals if s.is_output and not s.label.startswith("regs_"))
        groups[name] = sorted(outputs, key=lambda s: s.label.startswith("pass_o."))  # A long struct.
    return {name: signals for name, signals in groups.items() if signals}


def _stages(scope: Any, *, inside: bool) -> Iterator[tuple[str, Any]]:
    """The top's instances, in generate blocks too, and those of `_STAGES` that lie inside them."""
    for inner in scope.scopes():
        name, is_instance = inner.name.removeprefix("u_"), inner.scope_type == "module"
        if is_instance and (name in _STAGES if inside else not name.endswith("gate")):
            yield name, inner
        yield from _stages(inner, inside=inside or is_instance)


def _ports(scope: Any, module: Any) -> Iterator[Signal]:
    """With each member of a struct, and the first lanes of an array."""
    for var in scope.vars():
        if var.direction in ("Input", "Output"):
            label = var.full_name.removeprefix(f"{module.full_name}.")
            yield Signal(label, var.full_name, var.full_name, var.bitwidth, var.direction == "Output")
    for inner in scope.scopes():
        if inner.scope_type == "struct":
            yield from _ports(inner, module)
        elif inner.scope_type != "module" and scope is module:
            yield from _lanes(inner, inner.name, module)
        elif inner.name == "of":  # The lanes' registers are arrays in a struct.
            for lane in _lanes(inner, inner.name, module):
                yield replace(lane, label=f"{scope.name}.{lane.label}")


def _lanes(array: Any, name: str, module: Any) -> Iterator[Signal]:
    first = next((inner for inner in array.scopes() if inner.name == "[0]"), None)
    if first is None:
        lanes = [var for var in array.all_vars() if var.direction in ("Input", "Output")]
        for index in range(min(len(lanes), _MOST_LANES)):
            label = f"{name}[{index}]"
            for var in lanes:
                if var.full_name.rstrip(".").endswith(f"[{index}]"):
                    yield Signal(
                        label,
                        var.full_name,
                        f"{array.full_name}.{label}",
                        var.bitwidth,
                        var.direction == "Output",
                    )
    elif first.scope_type == "struct":
        yield from _ports(first, module)
    else:
        yield from _lanes(first, f"{name}[0]", module)


def _surfer_script(groups: Mapping[str, Sequence[Signal]]) -> Iterator[str]:
    for name, signals in groups.items():
        yield f"divider_add {name}"
        yield from (f"variable_add {signal.path}" for signal in signals)
    yield "zoom_fit"


def _gtkwave_layout(groups: Mapping[str, Sequence[Signal]]) -> Iterator[str]:
    yield from ("[size] 1500 950", "[signals_width] 300", "[sst_expanded] 0")
    for name, signals in groups.items():
        folded, hidden = (0, 0) if name in _UNFOLDED else (_GTKW_FOLDED, _GTKW_HIDDEN)
        yield from (f"@{_GTKW_GROUP | folded:x}", f"-{name}")
        for signal in signals:
            bits = f"[{signal.width - 1}:0]" if signal.width > 1 else ""
            yield f"@{(_GTKW_HEX if bits else _GTKW_BIT) | hidden:x}"
            yield f"+{{{signal.label}}} {signal.written}{bits}"
        yield from (f"@{_GTKW_GROUP_END | folded | hidden:x}", f"-{name}")
