"""The compiled loop behind the Shapley values."""
