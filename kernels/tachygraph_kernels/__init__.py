"""An ONNX graph becomes one fused program, which two targets compile: `cuda` (Triton) and `cpu` (Numba)."""
