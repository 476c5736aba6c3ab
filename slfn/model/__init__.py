"""A fitted model: preprocessing steps, a network and a decoder; and its file. Start with `model.py`."""
