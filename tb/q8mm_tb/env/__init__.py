"""What surrounds the core inside the simulator: memory, buses, stimulus and the scoreboard."""
