"""This package turns a checkpoint into a bundle. Apart from the benchmarks, it is the only code that imports torch."""
