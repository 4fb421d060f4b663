"""Searching the configurations that fit a board, for the fastest on a model."""
