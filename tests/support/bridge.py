"""Running `q8mm run`, and building the programs that it runs."""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from q8mm.tools import cache, conda
from q8mm.tools.paths import plain_path
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator

PROGRAMS = Path(__file__).parents[1] / "bridge" / "programs"
EXAMPLE_UNIT = Path(__file__).parents[2] / "examples" / "unit"
RUN = (sys.executable, "-m", "q8mm", "run")


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: bytes
    stderr: str
    report: dict | None

    @property
    def declined(self):
        return {cause: row["ops"] for cause, row in self.report["declined"].items()}


def bridged(options, command, *, status=0, input=b"", **popen):
    """`options` is text, or a list where a path is among them."""
    options = options.split() if isinstance(options, str) else options
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        words = [*RUN, "--report", report, *options, "--", *command]
        done = subprocess.run(words, input=input, capture_output=True, **popen)
        text = report.read_text() if report.exists() else ""
    stderr = done.stderr.decode(errors="replace")
    assert done.returncode == status, stderr[-4000:]
    assert "Traceback" not in stderr, stderr[-4000:]
    return Outcome(done.returncode, done.stdout, stderr, json.loads(text) if text else None)


def stock(command):
    return subprocess.run(command, input=b"", capture_output=True, check=True).stdout


def program(source, environment="llama", *flags):
    """A C or C++ file, by default one of `PROGRAMS`, linked to the ggml of a pinned environment."""
    source = PROGRAMS / source
    tools, prefix = find_verilator(), conda.environment(environment)
    arguments = [
        *(("-x", "c") if source.suffix == ".c" else ("-std=c++17",)),
        *(f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", *flags),
        *("-Wl,--allow-shlib-undefined", "-lggml", "-lggml-base", "-pthread"),
    ]

    def build(folder):
        run([tools.cxx, *arguments, source, "-o", folder / source.stem], what="building", env=tools.env)

    key = cache.digest(source.read_bytes(), tools.identity, *arguments)
    return plain_path(cache.cached("test-programs", key, build)) / source.stem
