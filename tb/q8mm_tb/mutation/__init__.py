"""Planting faults in the RTL, to show that the regression can fail."""
