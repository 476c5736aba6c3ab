import numpy as np
import pandas as pd
import pytest

from slfn import SLFNRegressor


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


@pytest.fixture(
    scope="session",
    params=[
        {"algo": "adam", "members": 3, "epochs": 5, "target_scale": "log"},
        {"algo": "elm", "ridge": 10.0},
    ],
    ids=["learned", "fixed"],
)
def coded(request, make_table):
    """A model with embeddings and a high-cardinality column; and new rows, some beyond its knots."""

    def with_shops(rows, seed):
        frame, y = make_table(rows, seed)
        frame["sold"] = frame["sold"].dt.floor("min")  # which a float holds exactly
        shops = np.random.default_rng(seed).integers(120, size=rows)
        return frame.assign(shop=[f"s{shop}" for shop in shops]), np.exp((y + shops % 2) / 3)

    fitted = SLFNRegressor(hidden=8, encoding="piecewise", random_state=0, **request.param)
    new, _ = with_shops(200, 1)
    new.loc[:1, "size (m²)"], new.loc[2, ["shop", "colour"]] = [-40, 40], "unseen"
    return fitted.fit(*with_shops(1500, 0)), new
