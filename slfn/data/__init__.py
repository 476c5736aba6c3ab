"""Read files and the named data sets, encode their columns, and split their rows."""
