"""The fast simulator: the Verilated core as a shared library, with a timed memory."""
