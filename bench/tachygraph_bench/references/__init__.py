"""The original models in plain torch: slow, simple, and independent of the runtime."""
