"""The cocotb benches, one a module. Only the simulator imports them."""
