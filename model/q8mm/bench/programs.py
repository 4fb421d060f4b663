"""Suites that time other programs: the cocotb bench, and llama.cpp through the bridge."""

import importlib.util
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from q8mm.bench.suite import Benchmark, Row, Table
from q8mm.bridge.launch import launch
from q8mm.bridge.offload import Offloader, Settings
from q8mm.bridge.timing import time_llama
from q8mm.errors import RtlError
from q8mm.simulator.sources import rtl_option
from q8mm.tools.process import run

CYCLE_NS = 10
"""The period of the benches' clock. cocotb reports simulated time, not cycles."""

_PROMPT_TOKENS, _GENERATED_TOKENS = 128, 16
_SIM = Path(sysconfig.get_path("scripts"), "q8mm-sim")


def cocotb(bench: Benchmark) -> Iterator[Table]:
    """cycles a second in the cocotb benches, if the tb extra is installed"""
    if not has_cocotb():
        yield Table("cocotb", [], "Not measured: it needs q8mm[tb], which `q8mm doctor` helps to install.")
        return
    rows = cocotb_rows(bench.device.config.name, [*rtl_option(bench.rtl), *bench.reference.options])
    yield Table("cocotb", rows, "Wall time within the tests, as cocotb tells it, without build and start.")


def has_cocotb() -> bool:
    return _SIM.exists() and importlib.util.find_spec("cocotb_test") is not None


def cocotb_rows(config: str, options: Sequence[str] = (), env: Mapping[str, str] | None = None) -> list[Row]:
    """For the benches `smoke` and `random`."""
    command = [str(_SIM), "--config", config, "--test", "smoke,random", *options]
    with tempfile.TemporaryDirectory(prefix="q8mm-") as folder:
        run(command, cwd=Path(folder), env=env, what="running q8mm-sim")
        results = ElementTree.parse(Path(folder, "build/sim/last/results.xml"))
    rows: list[Row] = []
    for tests in results.iter("testsuite"):
        durations = tests.iterfind(".//property[@name='sim_time_duration']")
        cycles = round(sum(float(each.attrib["value"]) for each in durations) / CYCLE_NS)
        seconds = float(tests.attrib["time"])
        name = tests.attrib["name"].rpartition(".")[2]
        rows.append(
            {"what": name, "cycles": cycles, "wall_seconds": seconds, "cycles_per_second": cycles / seconds}
        )
    return rows


def tokens(bench: Benchmark) -> tuple[int, int]:
    """Of the prompt, and generated. With --max-size they keep their proportion."""
    prompt = min(_PROMPT_TOKENS, bench.max_size or _PROMPT_TOKENS)
    return prompt, _GENERATED_TOKENS * prompt // _PROMPT_TOKENS


def llama(bench: Benchmark) -> Iterator[Table]:
    """llama.cpp on --model with every matmul on the RTL, beside stock llama.cpp"""
    if bench.model is None:
        yield Table("llama.cpp", [], "Not measured: it needs --model MODEL.gguf.")
        return
    prompt, generated = tokens(bench)
    timing = time_llama(bench.model, prompt, generated, config=bench.device.config, rtl=bench.rtl)
    # Comparing would count as the bridge's overhead, so it has a run of its own.
    verifier = Offloader(bench.device, Settings("rtl", reference=bench.reference, rtl=bench.rtl))
    verified = launch(timing.report.command, verifier, output=subprocess.DEVNULL)
    if verified.error or verified.verified_ops != timing.report.rtl_ops:
        raise RtlError(
            verified.error or f"{verified.verified_ops} of {timing.report.rtl_ops} ops were verified"
        )
    row: Row = {
        "rtl_ops": timing.report.rtl_ops,
        "cpu_ops": timing.report.cpu_ops,
        "cycles": timing.report.cycles,
        "stock_seconds": timing.stock_seconds,
        "bridged_seconds": timing.bridged_seconds,
        "ratio_to_stock": timing.ratio_to_stock,
        "overhead": timing.overhead,
    }
    note = (
        f"llama-bench on one thread: a prompt of {prompt} tokens, and {generated} generated. "
        "The overhead is all CPU time outside the device, llama.cpp's own too, as a share of that inside."
    )
    yield Table(f"llama.cpp on {bench.model.name}", [row], note)
