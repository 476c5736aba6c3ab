"""Jobs as MLflow runs."""
