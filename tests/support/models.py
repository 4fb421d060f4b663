"""Real models, converted once into the per-user cache."""

import subprocess
import sys
from pathlib import Path

from q8mm.tools import cache, conda

SCRIPTS = Path(__file__).parents[2] / "scripts"


def smollm2(format="q8_0"):
    """SmolLM2-135M-Instruct."""
    return _gguf("smollm2", format)


def gpt2(format):
    """GPT-2, whose rows are whole blocks of the K-quants."""
    return _gguf("gpt2", format)


def granite(format):
    """granite-3.1-1b-a400m-instruct, a mixture of experts."""
    return _gguf("granite", format)


def _gguf(model, format):
    """Q8_0 and floats come from our converter. llama-quantize makes the others, with mixed types."""
    format = format.lower()
    script, name = f"convert_{model}.py", f"{model}-{format}.gguf"
    if format in ("q8_0", "f16", "f32"):
        return _converted(script, name, format)

    def build(folder):
        _run(conda.environment("llama") / "bin/llama-quantize", _gguf(model, "f16"), folder / name, format)

    return (
        cache.cached(
            "models", _key(name, script, conda.read_lock("llama").identity), build, limit=16 * cache.GIB
        )
        / name
    )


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

    return cache.cached("models", _key(name, script), build, limit=16 * cache.GIB) / name


def _key(name, script, *more):
    sources = [(SCRIPTS / source).read_bytes() for source in (script, "checkpoint.py", "gguf_converter.py")]
    return f"{Path(name).stem}-{cache.digest(*sources, *more)[:12]}"


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, f"{command} failed:\n{done.stderr[-4000:]}"
