"""Projecting a whole model: its ops, their cycles and time, and the reports."""
