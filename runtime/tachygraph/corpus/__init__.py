"""Running a model over files of any size, without losing work."""
