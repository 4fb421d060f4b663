"""One run of a ggml program with the plug-in loaded."""

import os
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
    started = time.perf_counter()
    with Server(offloader, lambda version: build_backend(find_headers(version, source), cflags)) as server:
        env = {**QUIET_THREADS, **env, **server.environment, "LD_PRELOAD": preload}
        exit_code = supervise(command, env, lambda: server.failure, output)
    if server.failure and not isinstance(server.failure, Error | ValueError | OSError):
        raise server.failure
    tally, device = offloader.tally, offloader.device
    shapes, declined = tally.shapes(), tally.declined()
    macs, cycles = sum(shape.macs for shape in shapes), sum(shape.cycles for shape in shapes)
    return Report(
        command=list(command),
        exit_code=exit_code,
        error=str(server.failure) if server.failure else None,
        ggml_versions=sorted(server.versions),
        backend=offloader.backend,
        config=device.config.name if device else None,
        rtl_hash=device.rtl_hash if device else None,
        rtl_ops=tally.rtl_ops,
        rtl_macs=macs,
        cycles=cycles,
        utilization=tally.utilization(macs, cycles),
        verified_ops=tally.rtl_ops if offloader.options.verify else 0,
        sparse_jobs=tally.sparse_jobs,
        compressions=offloader.compressor.compressions,
        cpu_ops=sum(each.ops for each in declined.values()),
        cpu_macs=sum(each.macs for each in declined.values()),
        declined=declined,
        shapes=shapes,
        simulation_seconds=tally.seconds,
        wall_seconds=time.perf_counter() - started,
    )
