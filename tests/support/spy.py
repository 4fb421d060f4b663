"""A device whose host sees device memory only as a board's would: by copying, and never its scratch."""

import numpy as np

import q8mm
from q8mm.device import regmap
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources


class CopyingPort(Simulator):
    def __init__(self, config, **options):
        super().__init__(build_library(config, read_sources(None)), config, **options)
        self.sent, self.fetched, self.held = [], [], {}
        self.starts = 0

    def write_register(self, offset, value):
        self.starts += offset == regmap.CONTROL.offset
        super().write_register(offset, value)

    def attach(self, data, *, writable, scratch=False):
        copy = np.full_like(data, 0xA5) if scratch else data.copy()
        address = super().attach(copy, writable=writable)
        self.held[address] = (data, copy) if writable and not scratch else None
        if data.size and not writable:
            self.sent.append(data.size)
        return address

    def detach(self, address):
        super().detach(address)
        if pair := self.held.pop(address):
            pair[0][...] = pair[1]
            self.fetched.append(pair[0].size)


def spied(config="default", **options):
    """The device, and its port with the sizes of all that was `sent` and `fetched`."""
    port = CopyingPort(get_config(config), **options)
    return q8mm.Device(config, open_port=lambda: port), port
