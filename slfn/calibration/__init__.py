"""What a model gains from held-out rows: probabilities, a threshold, intervals. Start with `calibrate.py`."""
