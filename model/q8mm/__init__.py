"""A matmul core for ggml's quantised weights, with its golden model and dispatch shim."""
