"""What the user can set, and what `auto` resolves to. Start with `defaults.py`."""
