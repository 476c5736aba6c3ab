import numpy as np
import pandas as pd
import pytest

from slfn.data.config import DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def saved(tmp_path):
    """Save a table as a new CSV file, and return its path."""

    def saved(table, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        pd.DataFrame(table).to_csv(path, **{"index": False} | options)
        return str(path)

    return saved


@pytest.fixture
def divide(saved):
    """Save a table, and load it with these `split` settings."""

    def divide(table, test=None, seed=0, stream=False, sequential=False, **split):
        paths = {"path": saved(table), "test_path": None if test is None else saved(test)}
        return load(DataConfig(name="file", stream=stream, **paths), SplitConfig(**split), seed, sequential)

    return divide
