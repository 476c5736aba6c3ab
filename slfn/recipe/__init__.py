"""The steps around the training loop: preparing rows, resolving `auto`, sizing memory and calibrating."""
