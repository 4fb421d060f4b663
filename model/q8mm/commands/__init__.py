"""The `q8mm` command: one module a subcommand."""
