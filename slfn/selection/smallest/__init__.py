"""`hidden=smallest`: the narrowest network, on the fewest columns, that is about as good as any."""
