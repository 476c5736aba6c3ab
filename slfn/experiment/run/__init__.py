"""Running jobs, and what they leave on disk."""
