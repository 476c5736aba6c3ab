"""Tests of what the report says that each method ran with, what it chose, and how long it took."""

import io

import pandas as pd
import pytest
from made_up import failed, frame, job, report_on

import slfn

SEARCH = {
    "kind": "ladder",
    "trials": [{"settings": {"algo.decay": decay}} for decay in (1, 2, 3)],
    "chosen": {},
}


def rows_of(table):
    return table.to_numpy().tolist()


@pytest.mark.parametrize("through_csv", [False, True])
def test_a_null_is_a_value_and_a_setting_without_effect_is_none(through_csv):
    jobs = [
        job(algo="elm", dtype="float64"),
        job(algo="usa", dtype="float64", resolved={"patience": 20}),
        job(algo="adam", dtype="float64", resolved={"patience": None}),
    ]
    results = pd.read_csv(io.StringIO(frame(jobs).to_csv())) if through_csv else frame(jobs)
    report = slfn.report(results)
    assert rows_of(report.tables["methods"]) == [
        ["elm", "solver=cholesky, hidden=8"],
        ["usa", "solver=cholesky, patience=20, hidden=8"],
        ["adam", "solver=cholesky, patience=null, hidden=8"],
    ]
    assert "Every method ran with: dtype=float64." in str(report)
    assert list(report.numbers["report"]["patience"].fillna("")) == ["", 20, "null"]


def test_results_that_were_saved_without_their_params_column_still_report():
    results = frame([job(ridge="auto", resolved={"ridge": 0.5})]).drop(columns="params")
    assert rows_of(slfn.report(results).tables["methods"]) == [
        ["elm", "solver=cholesky, ridge=0.5, hidden=8"]
    ]


def test_resolved_settings_are_given_for_each_data_set():
    ridges = {"a": [1 / 3, 1 / 3], "b": [2, None], "c": [5, 1, 9, 3]}
    jobs = [
        job(data=data, seed=seed, ridge="auto", resolved={"ridge": ridge})
        for data in ridges
        for seed, ridge in enumerate(ridges[data])
    ]
    report = report_on([*jobs, failed(data="d", ridge="auto")])
    assert rows_of(report.tables["methods"]) == [
        ["elm", "a, b, c", "solver=cholesky, hidden=8"],
        ["elm", "a", "ridge=0.3333"],
        ["elm", "b", "ridge=2 or null"],
        ["elm", "c", "ridge=1 to 9"],
    ]
    numbers = report.numbers["report"]
    assert list(numbers["ridge"].fillna("")) == [1 / 3, "2 or null", "1 or 3 or 5 or 9", ""]
    assert list(numbers["runs"]) == [2, 2, 4, 0]


def test_the_csv_tells_a_swept_auto_from_the_number_that_it_resolved_to():
    numbers = report_on([job(ridge="auto", resolved={"ridge": 1}), job(ridge=1)]).numbers["report"]
    assert rows_of(numbers[["setting", "ridge"]]) == [["elm ridge=1", 1], ["elm ridge=auto", 1]]


def test_each_method_says_what_it_chose_and_how():
    chosen_ridge = {"auto_ridge": True, "ridge": 0.1}
    jobs = [
        job(algo="elm", resolved=chosen_ridge | {"loss": "squared"}),
        job(algo="usa", resolved=chosen_ridge | {"loss": "huber", "patience": 20}),
        job(algo="adam", resolved=chosen_ridge, metrics={"tune_seconds": 9.0}, fields={"search": SEARCH}),
        job(algo="fixed", resolved={"auto_ridge": False, "ridge": 0.1, "patience": None}),
        job(algo="stream", half_life="auto", resolved=chosen_ridge | {"half_life": 30}),
        job(algo="thresholded", threshold="auto", resolved={"threshold": 0.2}),
        job(algo="tuned", metrics={"tune_seconds": 1.0}, fields={"search": SEARCH | {"kind": "trials"}}),
    ]
    assert rows_of(report_on(jobs).tables["searches"]) == [
        ["elm", "ridge", "generalised cross-validation on the training rows", "", ""],
        ["usa", "ridge", "grid search on folds of the training rows", "", ""],
        ["usa", "the epoch to keep", "early stopping on held-out rows", "", ""],
        ["adam", "algo.decay", "grid search: 3 settings, scored on held-out rows", "9.00", "90%"],
        ["fixed", "nothing", "", "", ""],
        ["stream", "ridge, half_life", "the error in predicting later rows from earlier ones", "", ""],
        ["thresholded", "threshold", "the best score on held-out rows", "", ""],
        ["tuned", "algo.decay", "random search: 3 settings, scored on the validation rows", "1.00", "50%"],
    ]


def test_training_time_includes_the_search_in_every_table():
    jobs = []
    for data in ("a", "b"):
        for hidden in (8, 16):
            jobs.append(job(0.2, data=data, hidden=hidden, algo="usa", seconds=2))
            jobs.append(
                job(0.1, data=data, hidden=hidden, algo="adam", seconds=1, metrics={"tune_seconds": 13})
            )
    report = report_on(jobs)
    for name in ("ranks", "1-results", "1-settings"):
        assert set(report.tables[name]["train s"]) == {"14.0", "2.00"}, name
    assert set(report.tables["1-pairs"]["train time, B / A"]) == {"7.00"}
    assert set(report.numbers["pairs"]["train_time_ratio"]) == {7}
    assert (
        set(report.numbers["methods"]["seconds"]) == set(report.numbers["report"]["seconds_mean"]) == {2, 14}
    )
