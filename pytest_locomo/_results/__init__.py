"""Other harnesses' result files, read and joined to a dataset's questions."""
