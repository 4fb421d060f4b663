"""Driving the core: jobs, the register driver, and `Device`, which runs matmuls on simulated cores."""
