"""The model as plain C99."""
