"""What any bare unit must pass. Each module is a bench for `q8mm-sim --test`."""
