"""This package lowers an ONNX graph to one fused program, and runs it on `cuda` (Triton) or `cpu` (Numba)."""
