"""One run of a ggml program with the plug-in loaded."""

import os
import shutil
import sys
import time
from collections.abc import Mapping, Sequence

from q8mm.bridge.build import build_backend, build_loader
from q8mm.bridge.headers import GgmlSource, find_headers
from q8mm.bridge.offload import Offloader
from q8mm.bridge.report import Report
from q8mm.bridge.server import Server
from q8mm.bridge.supervisor import supervise
from q8mm.errors import Error, ToolError
from q8mm.tools import conda

# ggml's idle threads would spin on the cores that the simulation needs. The user's own settings come first.
QUIET_THREADS = {"OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}


def launch(
    command: Sequence[str],
    offloader: Offloader,
    *,
    source: GgmlSource | None = None,
    env: Mapping[str, str] = os.environ,
    output: int | None = None,
    cflags: Sequence[str] = (),
) -> Report:
    """Run `command` to its end, from the main thread. A failure on our side ends it, and is in the report.

    `output` is a descriptor for both of its output streams, and `cflags` go to the plug-in's build.
    """
    if sys.platform != "linux":
        raise ToolError("the bridge to ggml works only on Linux")
    preload = f"{env.get('LD_PRELOAD', '')} {build_loader(cflags)}".lstrip()
    located = [_locate(command[0], env), *command[1:]]
    started = time.perf_counter()
    with Server(offloader, lambda ggml: build_backend(find_headers(ggml, source), cflags)) as server:
        env = {**QUIET_THREADS, **env, **server.environment, "LD_PRELOAD": preload}
        exit_code = supervise(located, env, lambda: server.failure, output)
    if server.failure and not isinstance(server.failure, Error | ValueError | OSError):
        raise server.failure
    tally, device, settings = offloader.tally, offloader.device, offloader.settings
    taken = tally.rtl_ops + tally.function_ops
    shapes, declined = tally.shapes(), tally.declined()
    macs, cycles = sum(shape.macs for shape in shapes), sum(shape.cycles for shape in shapes)
    return Report(
        command=list(command),
        exit_code=exit_code,
        error=str(server.failure) if server.failure else None,
        advice=None if taken or server.failure else _advice(offloader, loaded=bool(server.versions)),
        ggml_versions=sorted(server.versions),
        backend=settings.backend if isinstance(settings.backend, str) else settings.backend.name,
        config=device.config.name if device else None,
        rtl_hash=device.rtl_hash if device else None,
        rtl_ops=tally.rtl_ops,
        rtl_macs=macs,
        cycles=cycles,
        utilization=tally.utilization(macs, cycles),
        function_ops=tally.function_ops,
        function_macs=tally.function_macs,
        verified_ops=taken if settings.reference else 0,
        reference=settings.reference.verdict if settings.reference else None,
        sparse_jobs=tally.sparse_jobs,
        compressions=offloader.compressor.compressions,
        cpu_ops=sum(each.ops for each in declined.values()),
        cpu_macs=sum(each.macs for each in declined.values()),
        declined=declined,
        shapes=shapes,
        simulation_seconds=tally.seconds,
        wall_seconds=time.perf_counter() - started,
    )


def _locate(program: str, env: Mapping[str, str]) -> str:
    """One of llama.cpp's or whisper.cpp's programs that is not on PATH comes from the pinned release."""
    family, dash, _ = program.partition("-")
    if family in ("llama", "whisper") and dash and not shutil.which(program, path=env.get("PATH")):
        return shutil.which(program, path=conda.environment(family) / "bin") or program
    return program


def _advice(offloader: Offloader, *, loaded: bool) -> str:
    """For a run that offloaded nothing."""
    if not loaded:
        return (
            "The program never asked a shared ggml library for its devices. "
            "One that links ggml statically needs a build with -DBUILD_SHARED_LIBS=ON."
        )
    if not offloader.tally.declined():
        return "Nor did any matmul run on ggml's CPU backend. If a GPU took them, turn it off."
    if not offloader.tally.left_by_policy:
        return "None of the program's matmuls could be taken."
    chooser = "The policy" if offloader.settings.backend == "auto" else "The backend cpu"
    return f"{chooser} left every matmul to the CPU. --backend rtl sends the core all that it can take."
