"""Running Yosys, once for each script and set of inputs."""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from q8mm.tools import conda
from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder
from q8mm.tools.process import run

logger = logging.getLogger(__name__)

LOG = "yosys.log"


def run_yosys(script: Sequence[str], inputs: Mapping[str, bytes], *, what: str) -> Path:
    """A cached folder with the log and all that `script` writes to `out/`. `inputs` are its files."""

    def fill(entry: Path) -> None:
        logger.info("%s", what)
        yosys = conda.environment("yosys") / "bin" / "yosys"
        with build_folder() as folder:
            (folder / "out").mkdir()
            for name, content in inputs.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            # ABC works in the temporary folder, and cannot take a space in its name.
            env = os.environ | {"TMPDIR": str(folder)}
            # With -q, slang's errors would reach only the log.
            run([yosys, "-l", f"out/{LOG}", "-p", "; ".join(script)], cwd=folder, env=env, what=what)
            shutil.copytree(folder / "out", entry, dirs_exist_ok=True)

    contents = (part for item in sorted(inputs.items()) for part in item)
    return cached("yosys", digest(conda.read_lock("yosys").identity, *script, *contents), fill)
