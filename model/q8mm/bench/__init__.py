"""The benchmark: measuring, its suites, and calibrating the adaptive policy."""
