"""What the bridge costs: llama-bench stock and bridged, in CPU time, which other load disturbs least."""

import os
import resource
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from q8mm.bridge.launch import QUIET_THREADS, launch
from q8mm.bridge.offload import Offloader, Settings
from q8mm.bridge.report import Report
from q8mm.device.device import Device
from q8mm.device.result import Result
from q8mm.errors import Error
from q8mm.simulator.config import Config
from q8mm.simulator.sources import RtlPath
from q8mm.tools import conda
from q8mm.tools.process import excerpt, run


@dataclass(frozen=True)
class Timing:
    """Seconds are CPU time, of both processes where there are two. Loading the model is included."""

    prompt_tokens: int
    generated_tokens: int
    stock_seconds: float
    bridged_seconds: float
    device_seconds: float
    """The part of `bridged_seconds` that the device took."""
    ratio_to_stock: float
    overhead: float
    """All but the device, as a share of it. It is an upper bound: llama.cpp's own work is in it."""
    report: Report


class _MeteredDevice(Device):
    seconds = 0.0

    def run_many(self, *args: Any, **options: Any) -> Result:
        started = time.process_time()
        result = super().run_many(*args, **options)
        self.seconds += time.process_time() - started
        return result


def llama_bench(model: Path, prompt_tokens: int, generated_tokens: int) -> list[str]:
    """The command for the pinned one, once and on one thread."""
    program = str(conda.environment("llama") / "bin" / "llama-bench")
    tokens = "-p", str(prompt_tokens), "-n", str(generated_tokens)
    return [program, "-m", str(model), *tokens, "-t", "1", "-r", "1", "--no-warmup"]


def time_llama(
    model: Path,
    prompt_tokens: int = 128,
    generated_tokens: int = 16,
    *,
    config: str | Config | None = None,
    rtl: RtlPath = None,
) -> Timing:
    """Time the pinned llama.cpp on one thread, then with all that the core can take on the RTL."""
    command = llama_bench(model, prompt_tokens, generated_tokens)

    started = _cpu_seconds()
    run(command, what="running llama-bench", env={**QUIET_THREADS, **os.environ})
    stock = _cpu_seconds() - started

    with _MeteredDevice(config, rtl=rtl) as device:
        _bridged([command[0], "--list-devices"], device)  # Builds the plug-in, off the clock.
        started = _cpu_seconds()
        report = _bridged(command, device)
        bridged = _cpu_seconds() - started
    if not report.rtl_ops:
        raise Error(f"the core takes none of the matmuls of {model}")
    overhead = bridged / device.seconds - 1
    return Timing(
        prompt_tokens, generated_tokens, stock, bridged, device.seconds, bridged / stock, overhead, report
    )


def _bridged(command: list[str], device: Device) -> Report:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        report = launch(command, Offloader(device, Settings("rtl")), output=log.fileno())
        if report.error or report.exit_code:
            log.seek(0)
            raise Error(
                report.error or f"llama-bench failed with status {report.exit_code}:\n{excerpt(log.read())}"
            )
    return report


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
