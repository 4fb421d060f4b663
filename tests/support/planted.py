"""The commands of docs/debugging.md, and the faulty core that they plant. Tests share its builds."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from q8mm.simulator.sources import shipped_rtl

PAGE = Path(__file__).parents[2] / "docs/debugging.md"


def examples():
    """The page's shell blocks, in order."""
    return re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)


def shell(script, folder, **variables):
    path = os.pathsep.join((sysconfig.get_path("scripts"), os.environ["PATH"]))
    env = {**os.environ, "PATH": path, **variables}
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def plant(folder):
    """The file list of a core that restarts its sums at each chunk, and hangs if K is 0."""
    shutil.copytree(shipped_rtl(), folder / "rtl")
    script = examples()[0]
    planting = shell(script, folder)
    assert planting.returncode == 0, planting.stdout
    changed = shell("diff -r rtl build/bug | grep -c '^>'", folder).stdout
    assert int(changed) == script.count("sed "), f"the RTL has changed: adapt the sed commands of {PAGE}"
    return folder / "build/bug/q8mm.f"
