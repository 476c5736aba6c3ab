"""The built-in algorithms, one file per family."""
