"""Saved jobs, under the name that the docs give. They are made under `device`, which saves its failures."""

from q8mm.device.saved import load, save

__all__ = ["load", "save"]
