"""The kinds of column, and how each becomes numbers."""
