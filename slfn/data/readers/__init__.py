"""From a file to chunks of rows: one module for each format."""
