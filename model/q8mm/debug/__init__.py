"""Finding a fault: mismatches explained, saved jobs, waves and timelines."""
