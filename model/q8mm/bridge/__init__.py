"""The bridge to stock ggml programs: a thin plug-in in their process, and its server in ours."""
