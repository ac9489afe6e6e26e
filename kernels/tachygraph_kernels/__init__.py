"""The `cuda` backend: Triton kernels, and the step from an ONNX graph to a launch plan."""
