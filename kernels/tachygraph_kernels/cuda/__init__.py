"""The `cuda` target turns a program into Triton launches and cuBLASLt matmuls, and replays them as CUDA graphs."""
