"""This package runs a model over documents: a request's few, or files of any size without losing work."""
