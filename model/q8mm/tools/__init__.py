"""The per-user cache and the outside programs that q8mm installs into it."""
