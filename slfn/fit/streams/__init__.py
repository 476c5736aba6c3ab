"""Learning from rows as they come: `partial_fit`, and `half_life`."""
