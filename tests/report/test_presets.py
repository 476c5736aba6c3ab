"""Tests that the presets have the papers' settings, and that a small slice of each runs."""

import os
from itertools import product

import numpy as np
import pytest

from slfn.data.config import PAPER_REGRESSION_SETS
from slfn.data.loading import load
from slfn.data.splits import SplitConfig
from slfn.experiment.config.command import Command
from slfn.experiment.config.plan import planned
from slfn.experiment.config.request import Request
from slfn.experiment.report.published import papers, preset_settings
from slfn.fit import fitting

real_data = pytest.mark.skipif(not os.environ.get("SLFN_DATA"), reason="SLFN_DATA is not set")
YU_DENG_ALGORITHMS = ["elm", "ei_elm", "usua", "usa", "a_usa", "wa_usa"]


def swept_values(preset):
    """Return the values, as text, of each parameter that a preset sweeps."""
    with planned(Command.of([f"experiment={preset}"])) as plan:
        return {name: list(map(str, axis.values)) for name, axis in plan.grid.axes.items()}


@pytest.mark.parametrize("preset", sorted(papers()))
def test_a_preset_leaves_nothing_at_auto_and_covers_the_published_rows(preset):
    swept = swept_values(preset)
    paper = papers()[preset]
    for algo in swept.get("algo", [preset_settings(preset)["algo"]]):
        params = preset_settings(preset, (f"algo={algo}",))
        Request.of(params)
        left_at_auto = {
            name for name, value in params.items() if value == "auto" and not name.startswith("data.")
        }
        assert left_at_auto - swept.keys() <= {"threads", "refit", "metric", "loss", "positive", "threshold"}
    cells = set(product(*(swept.get(name, [str(params[name])]) for name in paper.keys)))
    published = {tuple(map(str, row[: len(paper.keys)])) for row in paper.rows}
    assert {cell for cell in published if cell[0] in swept.get("data", [params["data"]])} <= cells
    assert len(swept["seed"]) == (50 if preset.startswith("chen") else 10)


@pytest.mark.parametrize(
    ("algo", "stated"),
    [
        ("ei_elm", {"algo.candidates": 50, "algo.group": 16}),
        ("usua", {"epochs": 30, "algo.min_step": 1e-6}),
        ("usa", {"epochs": 30, "algo.min_step": 1e-6}),
        ("a_usa", {"algo.step": 0.001}),
        ("wa_usa", {"algo.step": 0.0005, "algo.alpha": 1}),
    ],
)
def test_the_mnist_preset_has_what_yu_and_deng_state(algo, stated):
    stated = stated | {"activation": "sigmoid", "subspace": None}
    assert preset_settings("yu_deng_mnist", (f"algo={algo}",)).items() >= stated.items()


def test_the_timing_preset_has_figure_1s_widths():
    swept = swept_values("chen_pung_long_timing")
    assert (swept["data"], swept["hidden"]) == (["airplane"], [str(5 * step) for step in range(1, 17)])


@pytest.mark.parametrize(
    "name", ["diabetes", *(pytest.param(n, marks=real_data) for n in PAPER_REGRESSION_SETS)]
)
def test_both_of_chens_solvers_predict_the_same(name):
    predictions = []
    for solver in ("svd", "gram_schmidt"):
        request = Request.of(preset_settings("chen_pung_long", (f"solver={solver}",)) | {"data": name})
        data = load(request.data, SplitConfig(), request.settings.seed)
        model = fitting.fit(request.settings, fitting.TrainingData(data.train, data.val, data.task)).model
        predictions.append(np.vstack(data.test.reduce(lambda chunk, model=model: [model.predict(chunk.X)])))
    assert predictions[0].std() > 0.01
    np.testing.assert_allclose(*predictions, rtol=0, atol=1e-6)


def run_slice(cli, preset, *narrowed):
    """Run some of a preset's jobs, and return the terminal's output and each job's metrics."""
    out = cli(f"experiment={preset}", *narrowed, "-m").ok().out
    return out, [result["metrics"] for result in cli.results()]


@real_data
def test_a_slice_of_chen_pung_long_is_within_5_percent_of_table_2(cli):
    out, metrics = run_slice(cli, "chen_pung_long", "data=census", "seed=0,1")
    assert len(metrics) == 4
    assert np.mean([metric["test_error"] for metric in metrics]) <= 1.05 * 0.0758
    assert all(figure in out for figure in ("0.0758", "0.0760"))


@real_data
def test_a_slice_of_the_timing_preset(cli):
    _, metrics = run_slice(cli, "chen_pung_long_timing", "hidden=5,80", "seed=0")
    narrow, narrow_again, wide, wide_again = (metric["test_error"] for metric in metrics)
    assert wide < narrow / 2
    assert (narrow, wide) == pytest.approx((narrow_again, wide_again), abs=1e-6)


@real_data
def test_a_slice_of_yu_deng_mnist_reaches_table_i(cli):
    out, (elm, wa_usa) = run_slice(cli, "yu_deng_mnist", "algo=elm,wa_usa", "hidden=64", "seed=0")
    assert elm["test_accuracy"] == pytest.approx(0.8061, abs=3 * 0.0056)  # ours, far above the paper's
    assert wa_usa["test_accuracy"] >= 0.9364 - 0.0046
    assert "93.64 ± 0.46" in out


@real_data
def test_a_slice_of_yu_deng_magic_has_every_algorithm_above_elm(cli):
    _, (elm, *others) = run_slice(cli, "yu_deng_magic", "hidden=16", "seed=0")
    assert len(others) == len(YU_DENG_ALGORITHMS) - 1
    assert all(other["test_error"] < elm["test_error"] for other in others)


@real_data
def test_a_slice_of_yu_deng_rbm(cli):
    _, (metrics,) = run_slice(cli, "yu_deng_rbm", "hidden=32", "epochs=3", "init.epochs=2", "seed=0")
    assert cli.results()[0]["params"]["init"] == "rbm"
    assert metrics["test_accuracy"] > 0.75


def test_the_uci_preset_tunes_every_method_alike_and_links_only_the_elm():
    pytest.importorskip("slfn_randomised")
    pytest.importorskip("slfn_kernel_elm")
    with planned(Command.of(["experiment=uci", "data=diabetes"])) as plan:
        jobs = [job.requested for job in plan.jobs]
    assert len(jobs) == 8
    assert [job["algo"] for job in jobs if job.get("direct") is True] == ["elm"]
    assert {job["tune.trials"] for job in jobs if job["algo"] != "auto"} == {5}
