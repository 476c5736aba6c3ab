"""Jobs and sweeps: everything that knows of Hydra or MLflow."""

from pathlib import Path

OUTPUTS = Path("outputs")  # in the working folder
