// The register header includes this for static_assert, which C23 has built in. There is no C library.
