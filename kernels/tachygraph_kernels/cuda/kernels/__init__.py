"""These kernels are written in Triton. Only the compiler's subprocess and the interpreter import them."""
