"""Line, branch, toggle and functional coverage, merged over runs."""
