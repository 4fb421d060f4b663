"""cocotb benches for the q8mm core."""
