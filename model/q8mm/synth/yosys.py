"""Running Yosys, once for each script and set of inputs."""

import json
import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from q8mm.simulator.config import Config
from q8mm.simulator.sources import Sources
from q8mm.tools import conda
from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder, write_files
from q8mm.tools.process import run

logger = logging.getLogger(__name__)

LOG = "yosys.log"

# As in Verilator, a macro holds in the files that follow it.
_SLANG_FLAGS = "--ignore-assertions --unroll-limit 100000 --single-unit --libraries-inherit-macros"


def run_yosys(script: Sequence[str], inputs: Mapping[str, bytes], *, what: str) -> Path:
    """A cached folder with the log and all that `script` writes to `out/`. `inputs` are its files."""

    def fill(entry: Path) -> None:
        logger.info("%s", what)
        yosys = conda.environment("yosys") / "bin" / "yosys"
        with build_folder() as folder:
            (folder / "out").mkdir()
            write_files(folder, inputs)
            # ABC works in the temporary folder, and cannot take a space in its name.
            env = os.environ | {"TMPDIR": str(folder)}
            # With -q, slang's errors would reach only the log.
            run([yosys, "-l", f"out/{LOG}", "-p", "; ".join(script)], cwd=folder, env=env, what=what)
            shutil.copytree(folder / "out", entry, dirs_exist_ok=True)

    contents = (part for item in sorted(inputs.items()) for part in item)
    return cached("yosys", digest(conda.read_lock("yosys").identity, *script, *contents), fill)


def reading(config: Config, sources: Sources, *, pack_products: bool = False) -> tuple[str, dict[str, bytes]]:
    """The command that reads this configuration, and the inputs that it needs."""
    parameters = sources.parameters(config, pack_products=pack_products)
    options = " ".join(f"-G {name}={value}" for name, value in parameters.items())
    return f"read_slang {_SLANG_FLAGS} --top {sources.top.name} {options} -F rtl/{sources.hash}.f", _inputs(
        sources
    )


def _inputs(sources: Sources) -> dict[str, bytes]:
    inputs = {f"rtl/{name}": content for name, content in sources.contents.items()}
    for name, content in sources.memory_files.items():
        inside = re.sub(r"^/|\.(?=\./)", "_", name)  # Nothing may lie outside Yosys's folder.
        old, new = (os.fsencode(f'"{text}"') for text in (name, inside))
        inputs = {file: text.replace(old, new) for file, text in inputs.items()} | {inside: content}
    # Yosys would split a name at a space or a semicolon. In a file for slang it can be quoted.
    words = (json.dumps(word, ensure_ascii=False) for word in sources.arguments())
    return inputs | {f"rtl/{sources.hash}.f": "\n".join(words).encode()}
