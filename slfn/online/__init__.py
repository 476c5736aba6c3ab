"""Online learning, for `partial_fit`: adding rows to a fitted ELM. Start with `learning.py`."""
