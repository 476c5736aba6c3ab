"""Other methods, fitted on the same rows and the same clock as the networks."""
