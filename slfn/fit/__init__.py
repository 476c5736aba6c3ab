"""A whole fit, from settings and rows to a model. Start with `fitting.py`."""
