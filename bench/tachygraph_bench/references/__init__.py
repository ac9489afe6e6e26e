"""The original models in plain torch. They are slow and simple, and are independent of the runtime."""
