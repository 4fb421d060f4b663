"""`q8mm-sim --view`: waves in Surfer or GTKWave, grouped by channel and by stage, and open at the failure."""
