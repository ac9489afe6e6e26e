"""The `cpu` target turns a program into a table of steps, which Numba kernels run with exact integer matmuls."""
