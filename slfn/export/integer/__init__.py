"""A network that was trained with `bits`, as C99 that computes in integers alone."""
