"""Projecting a whole model: its matmuls, their cycles, and the reports."""
