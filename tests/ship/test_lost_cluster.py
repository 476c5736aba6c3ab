import numpy as np
import pytest

from slfn import load
from slfn.cluster import scheduler
from slfn.fit import fitting

distributed = pytest.importorskip("distributed")


def test_a_job_that_loses_its_last_worker_saves_its_best_model(cli, tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    np.savez(tmp_path / "rows.npz", X=X, y=X[:, 0] > 0)
    private = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    one_worker = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(dashboard_address=None, **one_worker, **private) as cluster:

        def lose_the_worker(epoch):
            if epoch.epoch == 1:
                cluster.sync(cluster.workers[0].close)

        def fit(settings, data, observers, *more, real=fitting.fit):
            return real(settings, data, [*observers, lose_the_worker], *more)

        monkeypatch.setattr(fitting, "fit", fit)
        monkeypatch.setattr(scheduler, "WORKER_SECONDS", 1)
        keys = "data=file data.path=rows.npz algo=wa_usa hidden=8"
        outcome = cli(*keys.split(), f"scheduler={cluster.scheduler_address}")
    assert outcome.code != 0
    assert "has no workers" in outcome.err
    assert "The best model so far is saved" in outcome.err
    assert load(cli.latest / "model.npz").score(X, X[:, 0] > 0) > 0.9
