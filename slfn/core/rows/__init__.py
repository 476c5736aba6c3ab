"""Blocks of rows, and the threads that pass over them."""
