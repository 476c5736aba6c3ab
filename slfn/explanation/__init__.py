"""Shapley values of a fitted model for the user's own columns, and the feature importances from them."""
