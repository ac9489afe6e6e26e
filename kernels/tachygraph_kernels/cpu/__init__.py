"""The `cpu` target: a program becomes a table of steps, which Numba kernels run in exact integer matmuls."""
