"""The built-in ways to draw a hidden layer."""
