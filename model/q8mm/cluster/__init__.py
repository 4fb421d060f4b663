"""Simulating on the workers of a Dask cluster. Dask is imported only once a cluster is named."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeAlias

from q8mm.device.device import Device
from q8mm.errors import ToolError
from q8mm.simulator.config import Config
from q8mm.simulator.sources import RtlPath
from q8mm.tools.process import usable_cores

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "str | Client"
"""A scheduler's address, or a client of one."""


def open_device(
    config: str | Config | None = None,
    workers: int | None = None,
    *,
    rtl: RtlPath = None,
    cluster: "Cluster | None" = None,
) -> Device:
    """A device on `cluster`, or else on this machine. By default it has the workers to fill either."""
    if cluster is None:
        return Device(config, usable_cores() if workers is None else workers, rtl=rtl)
    if find_spec("distributed") is None:
        raise ToolError("a cluster needs Dask: pip install 'q8mm[cluster]'")
    from q8mm.cluster.device import ClusterDevice

    return ClusterDevice(cluster, config, workers, rtl=rtl)
