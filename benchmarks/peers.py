"""The peers, each at its fastest fair settings. Each fits on a `Split` and predicts its test rows."""

import io
import warnings
from contextlib import redirect_stdout
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

from slfn import SLFNClassifier, SLFNRegressor
from slfn.data.config import CLASSIFICATION, DataConfig
from slfn.data.loading import load
from slfn.data.splits import SplitConfig

MLP_UNITS = 128


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    classify: bool

    @classmethod
    def named(cls, name, seed=0, dtype=np.float32, **keys):
        """Load a named set's training and test rows as arrays, with classes numbered from 0."""
        data = load(DataConfig(name=name, **keys), SplitConfig(), seed)
        chunks = [part.reduce(lambda chunk: [chunk]) for part in (data.train, data.test)]
        X, X_test = (np.vstack([chunk.X for chunk in part]).astype(dtype) for part in chunks)
        y = np.concatenate([chunk.y[:, 0] for part in chunks for chunk in part])
        classify = data.task == CLASSIFICATION
        y = np.unique(y, return_inverse=True)[1] if classify else y.astype(dtype)
        return cls(X, y[: len(X)], X_test, y[len(X) :], classify)

    def standardised(self):
        X, X_test = map(StandardScaler().fit(self.X).transform, (self.X, self.X_test))
        if self.classify:
            return self._replace(X=X, X_test=X_test)
        y, y_test = ((part - self.y.mean()) / self.y.std() for part in (self.y, self.y_test))
        return Split(X, y, X_test, y_test, False)

    def score(self, predicted):
        """Return the accuracy in percent, or the RMSE."""
        if self.classify:
            return 100 * np.mean(predicted == self.y_test)
        return np.sqrt(np.mean((np.ravel(predicted) - self.y_test) ** 2))


def ours(split, **keys):
    kind = SLFNClassifier if split.classify else SLFNRegressor
    return kind(**keys).fit(split.X, split.y).predict(split.X_test)


def hpelm(split, hidden):
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        from hpelm import ELM

    T = np.eye(split.y.max() + 1, dtype=np.float32)[split.y] if split.classify else split.y[:, None]
    np.random.seed(0)
    with redirect_stdout(io.StringIO()), np.errstate(over="ignore"):
        model = ELM(split.X.shape[1], T.shape[1], precision="single", batch=5000, norm=0.01)
        model.add_neurons(hidden, "sigm")
        model.train(split.X, T)
        Y = model.predict(split.X_test)
    return Y.argmax(axis=1) if split.classify else Y


def hpelm_on_one_thread(split, hidden):
    """Run hpelm on one thread: on small tables, BLAS threads can cost it more than they save."""
    with _blas().limit(limits=1):
        return hpelm(split, hidden)


@cache
def _blas():
    return ThreadpoolController().select(user_api="blas")


def scikit_elm(split, hidden):
    from skelm import ELMClassifier, ELMRegressor

    kind = ELMClassifier if split.classify else ELMRegressor
    # At its default alpha, a wide float32 fit collapses.
    model = kind(n_neurons=hidden, alpha=0.01, ufunc="tanh", random_state=0)
    return model.fit(split.X, split.y).predict(split.X_test)


def pyoselm(split, hidden):
    from pyoselm import ELMClassifier, ELMRegressor
    from sklearn.linear_model import Ridge

    kind = ELMClassifier if split.classify else ELMRegressor
    # Its default pseudo-inverse is several times slower, and so is its default mix with radial units.
    model = kind(n_hidden=hidden, alpha=1.0, activation_func="sigmoid", regressor=Ridge(0.01), random_state=0)
    return model.fit(split.X, split.y).predict(split.X_test)


ELMS = {"hpelm": hpelm, "scikit-elm": scikit_elm, "pyoselm": pyoselm}


def fitted_mlp(X, y, epochs, **options):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return MLPClassifier(MLP_UNITS, max_iter=epochs, random_state=0, **options).fit(X, y)


def mlp(split, epochs):
    return fitted_mlp(split.X, split.y, epochs).predict(split.X_test)


def _projected(split):
    pca = PCA(64, random_state=0)
    return split._replace(X=pca.fit_transform(split.X), X_test=pca.transform(split.X_test))


def mlp_after_pca(split, epochs):
    split = _projected(split)
    return fitted_mlp(split.X, split.y, epochs, learning_rate_init=0.005).predict(split.X_test)


def torch_mlp(split, epochs, step=0.01, batch=256):
    """Train a PyTorch MLP by fused Adam, with a one-cycle schedule and no data loader."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    X, y = torch.from_numpy(split.X), torch.from_numpy(split.y)
    model = nn.Sequential(nn.Linear(X.shape[1], MLP_UNITS), nn.ReLU(), nn.Linear(MLP_UNITS, int(y.max()) + 1))
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, step, epochs * -(-len(X) // batch))
    for _ in range(epochs):
        for rows in torch.randperm(len(X)).split(batch):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(X[rows]), y[rows]).backward()
            optimiser.step()
            schedule.step()
    torch.set_flush_denormal(False)
    with torch.no_grad():
        return model(torch.from_numpy(split.X_test)).argmax(dim=1).numpy()


def torch_after_pca(split, epochs):
    return torch_mlp(_projected(split), epochs, step=0.04)


MLPS = {"MLPClassifier": mlp, "PCA + MLPClassifier": mlp_after_pca}
if find_spec("torch"):
    MLPS |= {"PyTorch": torch_mlp, "PCA + PyTorch": torch_after_pca}
