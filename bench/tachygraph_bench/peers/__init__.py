"""The systems that tachygraph is timed against. These modules import torch."""
