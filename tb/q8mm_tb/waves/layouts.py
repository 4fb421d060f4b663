"""The groups and the focus, in each viewer's own language."""

from collections.abc import Iterator, Mapping, Sequence

from q8mm_tb.run import PERIOD_NS
from q8mm_tb.waves.focus import Focus
from q8mm_tb.waves.groups import Signal

_CYCLES_AROUND = 8  # On each side of the first marker.

# The flags of a trace in GTKWave's save files.
_HEX, _BIT, _ENUM = 0x22, 0x28, 0x1_0000_0028
_GROUP, _GROUP_END, _FOLDED, _HIDDEN = 0x800200, 0x1000200, 0x400000, 0x1000
_ZOOM = -5  # It gives 200 pixels to 2^5 ns.
_MARKERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def surfer_script(groups: Mapping[str, Sequence[Signal]], focus: Focus) -> Iterator[str]:
    """A command can name only a visible row, so each group is folded once it is whole. Enums need none."""
    for row, (name, (first, *rest)) in enumerate(groups.items()):
        yield from (f"variable_add {first.path}", _focus(row), f"group_marked {name}", _focus(row + 1))
        yield from (f"variable_add {signal.path}" for signal in rest)
        yield from (_focus(row), "group_fold_recursive", "item_unfocus")
    for row, name in reversed(list(enumerate(groups))):
        if focus.unfolds(name):
            yield from (_focus(row), "group_unfold_recursive", "item_unfocus")
    yield "zoom_fit"
    yield from (f"marker_set {name} {time}" for name, time in focus.markers.items())
    for time in list(focus.markers.values())[:1]:
        yield from (f"cursor_set {time}", f"zoom_to {_start(time)} {time + _CYCLES_AROUND * PERIOD_NS}")


def _focus(row: int) -> str:
    """Surfer numbers its rows in hexadecimal, with the digits a to p."""
    return "item_focus " + "".join(chr(ord("a") + int(digit, 16)) for digit in f"{row:x}")


def gtkwave_layout(groups: Mapping[str, Sequence[Signal]], focus: Focus) -> Iterator[str]:
    yield from ("[size] 1500 950", "[signals_width] 300", "[sst_expanded] 0")
    if times := list(focus.markers.values()):
        yield f"*{_ZOOM} {times[0]} " + " ".join(map(str, times + [-1] * (len(_MARKERS) - len(times))))
        yield from (f"[markername] {key}{name}" for key, name in zip(_MARKERS, focus.markers, strict=False))
    for name, signals in groups.items():
        folded, hidden = (0, 0) if focus.unfolds(name) else (_FOLDED, _HIDDEN)
        yield from (f"@{_GROUP | folded:x}", f"-{name}")
        for signal in signals:
            bits = f"[{signal.width - 1}:0]" if signal.width > 1 else ""
            yield f"@{(_ENUM if signal.is_enum else _HEX if bits else _BIT) | hidden:x}"
            yield f"+{{{signal.label}}} {signal.written}{bits}"
        yield from (f"@{_GROUP_END | folded | hidden:x}", f"-{name}")


def gtkwave_script(focus: Focus) -> Iterator[str]:
    """GTKWave ignores a layout's start if the window would then pass the end, as it does at an assertion."""
    for time in list(focus.markers.values())[:1]:
        yield f"gtkwave::setWindowStartTime {_start(time)}"


def _start(time: int) -> int:
    return max(time - _CYCLES_AROUND * PERIOD_NS, 0)
