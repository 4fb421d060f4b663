"""Synthesis with Yosys, place and route with nextpnr, and a netlist that the benches can run."""
