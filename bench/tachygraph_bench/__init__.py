"""Torch references, peers, timing and plots."""
