"""The default on wide and sparse input, with and without screening: `python -m benchmarks.wide [PART ...]`.

The part `sparse` needs `$SLFN_DATA/raw/app_reviews.csv.gz`. All times are CPU seconds on one thread.
"""

import os
import time
import warnings
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from benchmarks.measuring import chosen_parts
from slfn import SLFNClassifier, SLFNRegressor
from slfn.errors import SlfnWarning


def fit_seconds(model: Any, X: Any, y: np.ndarray) -> float:
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def reviews(rows: int = 6000) -> tuple[Any, np.ndarray]:
    """Return the TF-IDF of the first reviews' 5,000 most frequent words, and their classes."""
    table = pd.read_csv(Path(os.environ["SLFN_DATA"], "raw", "app_reviews.csv.gz"), nrows=rows)
    return TfidfVectorizer(max_features=5000).fit_transform(table["reviewText"]), table["Positive"].to_numpy()


def _on_reviews(name: str, model: Any) -> None:
    X, y = reviews()
    model.fit(X[:500], y[:500])  # imports, and compiles the kernels
    seconds = fit_seconds(model, X[:4500], y[:4500])
    print(
        f"  {name}: AUC {roc_auc_score(y[4500:], model.predict_proba(X[4500:])[:, 1]):.3f} in {seconds:.1f} s"
    )


def sparse() -> None:
    _on_reviews("slfn", SLFNClassifier(threads=1))
    _on_reviews("LightGBM", lightgbm.LGBMClassifier(n_jobs=1, verbose=-1))


def sparse_unscreened() -> None:
    _on_reviews("slfn", SLFNClassifier(threads=1, screening=False))


def _on_dense_problems(screening: bool | str) -> None:
    """Print R² on 1,000 further rows, for few columns with an effect and for an effect of them all."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1200, 2000))
    problems = {
        "5 linear among 2,000; 200 rows": (X, X[:, :5] @ [3, 2, 2, 1, 1] + rng.normal(size=1200)),
        "Friedman's 5 among 500; 1,000 rows": make_friedman1(2000, 500, noise=1, random_state=0),
        "all of 100 linear; 200 rows": (X[:, :100], X[:, :100].sum(axis=1) + rng.normal(size=1200)),
    }
    for name, (X, y) in problems.items():
        model = SLFNRegressor(threads=1, screening=screening)
        seconds = fit_seconds(model, X[:-1000], y[:-1000])
        print(f"  {name}: R² {model.score(X[-1000:], y[-1000:]):.3f} in {seconds:.1f} s")


def dense() -> None:
    _on_dense_problems("auto")


def dense_unscreened() -> None:
    _on_dense_problems(False)


if __name__ == "__main__":
    warnings.simplefilter("ignore", SlfnWarning)
    with threadpool_limits(1):
        for part in chosen_parts([sparse, sparse_unscreened, dense, dense_unscreened], __doc__):
            print(part.__name__)
            part()
