"""The dispatch shim: large matmuls go to the RTL, and small ones to the CPU."""
