"""Finding the waves, and starting a viewer on them."""

import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from q8mm.errors import Error, ToolError
from q8mm_tb.run import FAILURE_FILE, OUTPUT, WAVES_FILE
from q8mm_tb.waves.focus import NO_FAILURE, focus_on
from q8mm_tb.waves.groups import read_groups
from q8mm_tb.waves.layouts import gtkwave_layout, gtkwave_script, surfer_script


def latest() -> Path:
    """The newest waves under build/, from a bench or from `q8mm trace`."""
    found = [*OUTPUT.parent.glob("*.fst"), *OUTPUT.glob("*/*.fst")]
    if not found:
        raise Error(
            "there are no waves under build/: run `make sim WAVES=1`, `q8mm-sim --waves` or `q8mm trace`"
        )
    return max(found, key=lambda path: path.stat().st_mtime_ns).resolve()


def view(path: Path, viewer: str | None = None) -> int:
    """Write the viewers' layouts beside the waves, open one viewer, and return its exit status."""
    path = path.expanduser().absolute()
    failure = path.with_name(FAILURE_FILE)
    failed = path.name == WAVES_FILE and failure.exists()
    focus = focus_on(failure.read_text(encoding="utf-8")) if failed else NO_FAILURE
    groups = read_groups(path, focus)
    script = _write(path, ".sucl", surfer_script(groups, focus))
    layout = _write(path, ".gtkw", gtkwave_layout(groups, focus))
    start = (
        f"--script={_write(path, '.tcl', gtkwave_script(focus))}"
        if focus.markers
        else "--rcvar=do_initial_zoom_fit yes"
    )
    arguments = {
        "surfer": [path, "--command-file", script],
        "gtkwave": ["--rcvar=hier_max_level 0", start, path, layout],
    }
    wanted = [viewer] if viewer else list(arguments)
    for name in wanted:
        if program := shutil.which(name):
            print(f"Opening {path} in {name}" + (", at the first failure" if focus.markers else ""))
            return subprocess.call([program, *map(str, arguments[name])])
    raise ToolError(
        f"{' or '.join(wanted)} must be on the PATH to show {path}. Debian has the package gtkwave."
    )


def _write(waves: Path, suffix: str, lines: Iterable[str]) -> Path:
    """Under a name that no viewer saves to by itself, so that a user's own layout is safe."""
    path = waves.with_name(f"{waves.stem}-stages{suffix}")
    path.write_text("".join(f"{line}\n" for line in lines))
    return path
