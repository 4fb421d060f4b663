"""Real models, converted once into the per-user cache."""

import subprocess
import sys
from pathlib import Path

from q8mm.tools import cache, conda

SCRIPTS = Path(__file__).parents[2] / "scripts"


def smollm2(format="q8_0"):
    """SmolLM2-135M-Instruct as GGUF.

    Q8_0 and the float types come from our converter. The others come from llama-quantize, and so mix
    types as people's files do.
    """
    format = format.lower()
    if format in ("q8_0", "f16", "f32"):
        return _converted("convert_smollm2.py", f"smollm2-{format}.gguf", format)
    name = f"smollm2-{format}.gguf"

    def build(folder):
        _run(conda.environment("llama") / "bin/llama-quantize", smollm2("f16"), folder / name, format)

    key = _key(name, "convert_smollm2.py", conda.read_lock("llama").identity)
    return cache.cached("models", key, build) / name


def pruned_smollm2(fraction):
    """In Q8_0, with this share of each matrix set to zero."""
    return _converted("convert_smollm2.py", f"smollm2-pruned-{fraction}.gguf", "q8_0", f"--prune={fraction}")


def whisper_tiny(format="q8_0"):
    """whisper-tiny in whisper.cpp's format."""
    format = format.lower()
    return _converted("convert_whisper.py", f"whisper-tiny-{format}.bin", format)


def _converted(script, name, format, *options):
    def build(folder):
        _run(sys.executable, SCRIPTS / script, folder / name, "--format", format, *options)

    return cache.cached("models", _key(name, script), build) / name


def _key(name, script, *more):
    sources = [(SCRIPTS / source).read_bytes() for source in (script, "checkpoint.py")]
    return f"{Path(name).stem}-{cache.digest(*sources, *more)[:12]}"


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{command} failed:\n{done.stderr[-4000:]}"
