"""Files to documents, and results to files."""
