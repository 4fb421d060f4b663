"""The cocotb environment and the benches of a bare unit."""
