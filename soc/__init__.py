"""A whole system round the core, for a ULX3S board. docs/soc.md describes it."""
