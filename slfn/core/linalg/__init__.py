"""Matrix products, and least squares from their sums."""
