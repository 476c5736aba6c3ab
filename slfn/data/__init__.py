"""Reading files, encoding columns, splitting, and the named data sets."""
