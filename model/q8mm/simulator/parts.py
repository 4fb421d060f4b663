"""A model's C++ in as few files as keep the cores busy, since each costs a second of reading headers."""

from pathlib import Path

from q8mm.tools.process import usable_cores

SPLIT_FLAGS = ("--output-split 20000", "--output-split-cfuncs 0", "--output-groups 0")
"""Verilator then writes many files, and keeps each function whole."""

_RUNTIME = Path(__file__).with_name("harness") / "runtime.h"
_LEAST_BYTES = 1 << 20  # of a part, beside which the headers count for little


def join_parts(objects: Path, *, hot_header: str | None = None) -> list[str]:
    """Join the files that Verilator left in `objects`, and give the arguments that have make compile them.

    What runs only at the start is not optimised. With `hot_header`, the rest goes there, for a harness to
    include.
    """
    files = sorted(objects.glob("*.cpp"), key=lambda path: (-path.stat().st_size, path.name))
    hot, cold = ([path for path in files if ("__Slow" in path.name) == slow] for slow in (False, True))
    parts = _shared("cold", cold)
    if hot_header:
        _write_includes(objects / hot_header, hot)
    else:
        parts = _shared("hot", hot) | parts
    for name, members in parts.items():
        _write_includes(objects / f"{name}.cpp", members)
    (objects / "parts.mk").write_text("cold%.o: override OPT_FAST = -O0\n")
    return [f"-j{usable_cores()}", "-f", "parts.mk", "VK_OBJS=" + " ".join(f"{name}.o" for name in parts)]


def _shared(name: str, files: list[Path]) -> dict[str, list[Path]]:
    """Each file, the largest first, goes to the smallest part."""

    def size(part: list[Path]) -> int:
        return sum(path.stat().st_size for path in part)

    parts: list[list[Path]] = [[] for _ in range(min(usable_cores(), size(files) // _LEAST_BYTES) or 1)]
    for path in files:
        min(parts, key=size).append(path)
    return {f"{name}{index}": part for index, part in enumerate(parts) if part}


def _write_includes(path: Path, members: list[Path]) -> None:
    includes = (f'#include "{member.name}"\n' for member in sorted(members))
    path.write_text(_RUNTIME.read_text() + "".join(includes))
