import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def make_table():
    """A table with every kind of column, and a target that depends on all of them."""

    def make(rows, seed=0):
        rng = np.random.default_rng(seed)
        days = rng.uniform(0, 1000, rows)
        frame = pd.DataFrame(
            {
                "size (m²)": rng.normal(size=rows),
                "meter": 1e7 + rng.normal(size=rows),
                "colour": rng.choice(["red", "green", "Crème"], rows),
                "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta((days * 86400).astype(int), "s"),
                "flag": rng.random(rows) < 0.5,
                "constant": 1.0,
            }
        )
        y = frame["size (m²)"] + np.tanh(frame["meter"] - 1e7) + (frame["colour"] == "red") + frame["flag"]
        y = y.to_numpy(float) + np.sin(days * 2 * np.pi / 365)
        for name in ("size (m²)", "colour", "sold"):
            frame[name] = frame[name].mask(rng.random(rows) < 0.05)
        return frame, y

    return make
