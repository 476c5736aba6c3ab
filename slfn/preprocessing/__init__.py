"""The fitted steps between a table's numbers and the network's inputs. Start with `step.py`."""
