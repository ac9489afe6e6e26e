"""The `cuda` target: a program becomes Triton launches and cuBLASLt matmuls, replayed as CUDA graphs."""
