"""Preparing the rows, and training networks on them. Start with `preparation.py`, then `train.py`."""
