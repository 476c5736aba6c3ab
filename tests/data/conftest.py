import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from slfn.core.rows.blocks import chunks_of
from slfn.data.columns.encoding import TableEncoder
from slfn.data.config import DataConfig
from slfn.data.dataset import Dataset
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError


@dataclass
class Loaded:
    """Every row of a data set, training rows first, as the network would get them."""

    dataset: Dataset
    encoder: TableEncoder | None
    X: np.ndarray
    y: np.ndarray
    sizes: list[int]

    @property
    def notes(self):
        return "\n".join(self.dataset.notes)

    @property
    def chunks(self):
        """Before the split."""
        return self.dataset.all.reduce(lambda chunk: [chunk])

    @property
    def numbers(self):
        """Each used column's numbers, in the order of the file."""
        values = np.vstack([self.encoder.numbers(chunk.X) for chunk in self.chunks])
        return dict(zip(self.encoder.readings, values.T, strict=True))

    def assert_same(self, other):
        np.testing.assert_array_equal(self.X, other.X)
        assert self.y.tolist() == other.y.tolist()
        assert (self.dataset.task, self.sizes) == (other.dataset.task, other.sizes)


@pytest.fixture
def read():
    def read(path=None, seed=0, split=None, **keys):
        dataset = load(
            DataConfig(**({"name": "file", "path": str(path)} if path else {}), **keys),
            SplitConfig(**split or {}),
            seed,
        )
        parts = [
            s.reduce(lambda chunk: [chunk]) if s else [] for s in (dataset.train, dataset.val, dataset.test)
        ]
        chunks = [chunk for part in parts for chunk in part]
        encoder = (
            TableEncoder.draft(dataset.train, keep_rare=True)[0]
            if isinstance(chunks[0].X, pd.DataFrame)
            else None
        )
        X = [
            encoder.transform(c.X) if encoder else c.X.toarray() if sp.issparse(c.X) else c.X for c in chunks
        ]
        sizes = [sum(len(chunk.y) for chunk in part) for part in parts]
        return Loaded(dataset, encoder, np.vstack(X), np.vstack([chunk.y for chunk in chunks]), sizes)

    return read


@pytest.fixture(scope="session")
def fitted():
    def fitted(columns, weights=None):
        frame = pd.DataFrame(columns)
        return TableEncoder.fit(chunks_of(frame, np.zeros(len(frame)), weights))

    return fitted


@pytest.fixture
def refusal(read):
    def refusal(path=None, **keys):
        with pytest.raises(SlfnError) as caught:
            read(path, **keys)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture
def save(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def orders():
    """A table with every kind of column."""
    rng, rows = np.random.default_rng(0), 80
    frame = pd.DataFrame(
        {
            "customer": [f"Person {index}, Jr" for index in range(rows)],
            "day": pd.date_range("2024-01-05", periods=rows, freq="5D"),
            "change": rng.normal(size=rows).round(2),
            "price [€]": (rng.random(rows) * 5000).round(1),
            "city": rng.choice(["Zürich", "New York", "Oslo"], rows),
            "code": rng.choice(["01", "02", "A7"], rows),
        }
    )
    frame.loc[[3, 17, 40], "change"] = np.nan
    return frame.assign(late=np.where(frame["price [€]"] > 2500, "yes", "no"))


@pytest.fixture
def public_data():
    folder = Path(os.environ.get("SLFN_DATA", ""))
    if not os.environ.get("SLFN_DATA") or not (folder / "magic04.data").exists():
        pytest.skip("SLFN_DATA does not hold the named data sets")
    return folder
