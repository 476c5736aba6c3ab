"""Model selection: choosing settings by how they do on held-out rows. Start with `plan.py`."""
