"""Speech from espeak-ng: the system's, or else the distribution's packages, unpacked without root."""

import os
import shutil

from q8mm.tools import cache
from q8mm.tools.process import run


def speak(text, wav):
    if shutil.which("espeak-ng"):
        command, env = ["espeak-ng"], None
    else:
        root = cache.cached("espeak-ng", "apt", _unpack)
        data = next(root.glob("usr/lib/*/espeak-ng-data")).parent
        libraries = {str(library.parent) for library in root.rglob("lib*.so*")}
        command = [root / "usr/bin/espeak-ng", f"--path={data}"]
        env = os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}
    run([*command, "-v", "en-us", "-s", "140", "-w", wav, text], what="running espeak-ng", env=env)
    return wav


def _unpack(root):
    """apt keeps its lists and downloads in our folder, and fetches the libraries that the system lacks."""
    state = root / "apt"
    for folder in ("lists", "archives"):
        (state / folder / "partial").mkdir(parents=True)
    settings = (
        f"Dir::State::Lists={state}/lists",
        f"Dir::Cache={state}",
        "Debug::NoLocking=true",
    )
    apt = ["apt-get", "-y", *(f"-o{setting}" for setting in settings)]
    what = "fetching espeak-ng, which is not on PATH,"
    run([*apt, "update"], what=what)
    only_download = "--download-only", "--reinstall", "--no-install-recommends"
    run([*apt, "install", *only_download, "espeak-ng", "libespeak-ng1", "espeak-ng-data"], what=what)
    for package in (state / "archives").glob("*.deb"):
        run(["dpkg-deb", "--extract", package, root], what=what)
    shutil.rmtree(state)
