"""Checkpoint to bundle: the only product code that imports torch."""
