"""Read a file as chunks of rows, with one module for each format."""
