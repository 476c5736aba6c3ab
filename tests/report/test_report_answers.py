"""Tests of what the report says about made-up results, whose right answers are known."""

import io
import re
import statistics

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import failed, frame, job, over_seeds, report_on, suite

import slfn
from slfn.experiment.config import keys
from slfn.experiment.report.data_sets import data_sets_of
from slfn.experiment.report.jobs import label_jobs
from slfn.experiment.report.published import papers, preset_settings
from slfn.experiment.report.summary import print_summary
from slfn.experiment.report.tables import published_tables
from slfn.experiment.report.wording import format_mean

NOISE = np.array([0.001, -0.002, 0.003, 0, -0.002])


def test_the_answer_comes_first_and_names_a_clear_winner():
    report = report_on(over_seeds(0.2 + NOISE) + over_seeds(0.1 - NOISE, algo="usa"))
    assert report.winner == "usa"
    assert str(report).splitlines()[2].startswith("On digits, usa is best, beyond noise")
    assert list(report.tables["1-results"]["method"]) == ["usa", "elm"]


def test_a_lead_within_noise_is_no_win():
    jobs = (
        over_seeds(0.1 + NOISE) + over_seeds(0.1005 - NOISE, algo="usa") + over_seeds([0.4] * 5, algo="bad")
    )
    report = report_on(jobs)
    assert report.winner is None
    assert "lead over usa is within noise. It is ahead of bad beyond noise." in report.answer


@pytest.mark.parametrize(
    ("n_seeds", "reason"), [(1, "too few seeds"), (2, "too few seeds"), (3, "too alike")]
)
def test_few_or_tied_seeds_give_no_winner_and_no_interval(n_seeds, reason):
    report = report_on(over_seeds([0.5] * n_seeds) + over_seeds([0.0989] * n_seeds, algo="usa"))
    assert report.winner is None
    assert reason in report.answer
    assert not re.search(r"40.11 to", str(report))


def test_one_method_with_few_seeds_does_not_hide_the_lead_over_the_others():
    jobs = over_seeds(0.2 + NOISE) + over_seeds(0.1 - NOISE, algo="usa") + over_seeds([0.3] * 2, algo="slow")
    report = report_on(jobs)
    assert report.winner is None
    assert "Against slow, the runs are too few" in report.answer
    assert "It is ahead of elm beyond noise." in report.answer


def test_methods_with_no_seed_in_common_are_not_compared():
    other_seeds = [job(0.1 + noise, algo="usa", seed=9 + seed) for seed, noise in enumerate(NOISE)]
    assert "0 runs in common" in report_on(over_seeds(0.2 + NOISE) + other_seeds).answer


def test_validation_rows_choose_the_settings_whatever_the_test_rows_say():
    scores = {(8, 1): (0.05, 0.3), (8, 2): (0.30, 0.2), (32, 1): (0.25, 0.1), (32, 2): (0.01, 0.4)}
    jobs = [job(*errors, hidden=hidden, ridge=ridge) for (hidden, ridge), errors in scores.items()]
    methods = report_on([*jobs, job(0.2, algo="forest", hidden=None)]).numbers["methods"]
    shown = methods[["method", "chosen", "test_mean"]].to_numpy().tolist()
    assert shown == [["forest", "", 0.2], ["elm", "ridge=1 hidden=32", 0.25]]


def test_without_validation_rows_nothing_chooses():
    report = report_on(
        [job(error, hidden=h, metrics={"val_error": None}) for h, error in ((4, 0.2), (8, 0.1))]
    )
    assert list(report.numbers["methods"]["method"]) == ["elm hidden=8", "elm hidden=4"]
    assert "validation" not in report.answer


def test_a_higher_auc_is_better_in_choosing_and_in_ranking():
    def scored(auc, **params):
        return [
            job(
                auc,
                seed=seed,
                metric="auc",
                metrics={"test_auc": auc + auc * noise, "val_auc": auc},
                **params,
            )
            for seed, noise in enumerate(NOISE)
        ]

    report = report_on(scored(0.6) + scored(0.9, hidden=16) + scored(0.7, algo="usa"))
    assert "elm is best, beyond noise: elm (hidden=16) leads with a test AUC of 0.9000" in report.answer


def test_a_suites_own_settings_and_missing_scores_leave_the_methods_comparable():
    jobs = [
        job(0.1 * (1 + index), algo=algo, data=f"set{data}", hidden=10 + data, data__target=f"y{data}")
        for data in range(4)
        for index, algo in enumerate("abc")
        if (algo, data) != ("b", 0)
    ]
    report = report_on(
        [*jobs, failed(algo="b", data="set0", hidden=10, data__target="y0"), job(algo="d", data="x")]
    )
    assert list(report.numbers["ranks"]["mean_rank"]) == [1, 2, 3]
    assert "Left out for missing scores: set0, x, d." in str(report)


def test_a_method_that_wins_on_each_of_a_few_data_sets_is_the_winner():
    assert report_on(suite(np.array([[0.1 + NOISE, 0.2 - NOISE]] * 2))).winner == "m0"


def test_mean_and_sample_deviation_with_failures_counted_apart():
    report = report_on(
        [*over_seeds([0.1, 0.2, 0.3]), failed(seed=3), job(seed=4, fields={"status": "killed"})]
    )
    row = report.tables["1-results"].iloc[0]
    assert (row["runs"], row["failed"], row["test accuracy %"]) == ("3", "2", "80.00 ± 10.00")
    assert "1 failed: No room." in str(report)


def test_each_file_has_a_table_under_its_name_with_its_own_metric():
    files = [
        job(data="file", data__path="in/a.csv"),
        job(54.321, regression=True, data="file", data__path="b.csv"),
    ]
    report = report_on(files)
    assert re.findall("Results on (.*)", str(report)) == ["a.csv", "b.csv"]
    assert report.tables["2-results"]["test RMSE"][0] == "54.32"
    assert "test accuracy %" not in report.tables["2-results"]


def test_the_command_and_the_data_are_told():
    command = ["algo=elm,adam", "data.path=my file.csv", "-m"]
    report = report_on([job(algo=algo, fields={"command": command}) for algo in ("elm", "adam")])
    assert str(report).count("slfn algo=elm,adam 'data.path=my file.csv' -m") == 1
    assert list(report.tables["data"].iloc[0][["seeds", "train rows", "test rows"]]) == ["0", "700", "200"]


def test_the_data_table_names_the_split():
    by_date = job(data="sales", split__time="auto", resolved={"split.time": "day"})
    given = [job(data="uci", split__given="folds.csv", split__fold=fold) for fold in range(4)]
    rows = report_on([by_date, *given]).tables["data"]
    assert list(rows["settings"]) == ["split.time=day", "split.given=folds.csv"]
    assert list(rows["folds"]) == ["", "0 to 3"]


@pytest.mark.parametrize("name", ["ridge", "algo__step", "data__validation", "threads"])
def test_any_parameter_that_differs_makes_a_setting_and_gets_a_column(name):
    rows = report_on([job(seed=seed, **{name: seed}) for seed in (10, 9)]).tables["1-settings"]
    assert rows[[name.replace("__", "."), "runs"]].to_numpy().tolist() == [["9", "1"], ["10", "1"]]


def test_a_file_that_changed_under_its_name_is_other_data():
    jobs = [job(seed=seed, resolved={"data.fingerprint": content}) for seed, content in enumerate("ab")]
    names = report_on([*jobs, failed(seed=5)]).numbers["report"][["data_set", "failed"]].to_numpy().tolist()
    assert names == [["digits data.fingerprint=a", 0], ["digits data.fingerprint=b", 1]]


def test_attempts_count_once_by_the_newest_finished_run():
    attempts = [(3, 0.2, "finished"), (4, 0, "killed"), (1, 0, "failed"), (2, 0.9, "finished")]
    report = report_on(
        [job(error, fields={"started": time, "status": status}) for time, error, status in attempts]
    )
    assert report.numbers["report"][["runs", "failed", "test_error_mean"]].to_numpy().tolist() == [
        [1, 0, 0.2]
    ]


def test_runs_of_different_code_are_pointed_out():
    jobs = [job(seed=seed, fields={"versions": {"numpy": "2", "source": seed}}) for seed in (0, 1)]
    assert "more than one version of: source." in str(report_on(jobs))


CASES = st.tuples(st.sampled_from(["elm", "usa"]), st.sampled_from([8, 16]), st.integers(0, 3))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.dictionaries(CASES, st.floats(0, 1), min_size=1), st.randoms(use_true_random=False))
def test_order_and_copies_change_no_mean(errors, random):
    jobs = [job(error, algo=algo, hidden=hidden, seed=seed) for (algo, hidden, seed), error in errors.items()]
    rows = report_on(random.sample(jobs * 2, 2 * len(jobs))).numbers["report"]
    assert rows["runs"].sum() == len(errors)
    for row in rows.itertuples():
        setting_errors = [error for case, error in errors.items() if case[:2] == (row.algo, row.hidden)]
        assert row.test_error_mean == pytest.approx(statistics.mean(setting_errors))


def test_results_that_were_filtered_renamed_or_saved_as_csv_still_report():
    jobs = over_seeds(0.2 + NOISE) + over_seeds(0.1 - NOISE, algo="usa") + over_seeds(NOISE, algo="gone")
    results = pd.read_csv(io.StringIO(frame(jobs).to_csv())).query("algo != 'gone'").replace("usa", "Ours")
    assert "Ours is best" in str(slfn.report(results))
    with pytest.raises(slfn.SlfnError, match="no jobs"):
        slfn.report(results[:0])


@pytest.mark.parametrize(
    ("spread", "text"),
    [
        ((0.07741, 0.0021), "0.07741 ± 0.00210"),
        ((31234.5, 12.3), "31234 ± 12"),
        ((2e-9, 1e-10), "2e-09 ± 1e-10"),
        ((0, 0), "0 ± 0"),
    ],
)
def test_an_error_of_any_scale_keeps_its_digits(spread, text):
    assert format_mean(*spread, digits=4) == text


def test_validation_error_chooses_the_best_elm_and_the_fewest_units_that_match_it():
    val_errors = {"elm": [0.5, 0.3, 0.1, 0.2], "usa": [0.15, 0.1, 0.05, 0.01], "usua": [0.4, 0.3, 0.12, 0.2]}
    jobs = [
        job(1 - val_error, val_error, algo=algo, hidden=hidden)
        for algo in val_errors
        for hidden, val_error in zip((2, 4, 64, 128), val_errors[algo], strict=True)
    ]
    rows = report_on([*jobs, job(algo="forest", hidden=None)]).tables["1-matches"]
    assert rows[["method", "hidden", "size ratio", "test time ratio"]].to_numpy().tolist() == [
        ["elm (to match)", "64", "1", "1"],
        ["usua", "no match; closest at 64", "", ""],
        ["usa", "4", "1/16", "1/16"],
    ]


def test_nothing_is_matched_without_an_elm():
    assert report_on([job(algo="usa"), job(algo="usua")]).numbers["matches"].empty


def test_pairs_share_their_data_width_and_seeds():
    others = [job(algo="usa", hidden=16), job(algo="usua", seed=1), job(algo="a_usa", data="magic")]
    (row,) = report_on([job(), job(0.05, solver="qr"), *others]).tables["1-pairs"].to_dict("records")
    assert (row["A"], row["B"]) == ("elm solver=cholesky", "elm solver=qr")
    assert (row["test error, B - A"], row["95% interval"]) == ("-5.00 points", "needs 3 runs")


def test_among_many_the_pairs_grow_no_faster_than_the_methods():
    jobs = [job(algo=algo, ridge=ridge) for algo in ("elm", "usa") for ridge in range(20)]
    pairs = report_on(jobs).numbers["pairs"]
    expected = [[f"elm ridge={ridge}", f"usa ridge={ridge}"] for ridge in range(20)]
    assert pairs[["a", "b"]].to_numpy().tolist() == expected
    assert len(report_on([job(algo=f"m{number}") for number in range(40)]).numbers["pairs"]) == 39


def preset_job(preset, algo, **changes):
    return job(fields={"preset": preset}, **preset_settings(preset, (f"algo={algo}",)) | changes)


def published_table(**changes):
    results = frame([preset_job("yu_deng_mnist", "wa_usa", **changes)])
    (table,) = published_tables(data_sets_of(label_jobs(results)))
    return table


def test_the_summary_puts_the_published_figure_beside_ours(capsys):
    print_summary([preset_job("yu_deng_mnist", a, hidden=128, threads=7) for a in ("wa_usa", "usa")])
    out = capsys.readouterr().out
    assert re.search(r"^usa +128 +1 +90.00 +89.81 ± 0.76", out, re.MULTILINE)
    assert re.search(r"^wa_usa +128 +1 +90.00 +96.03 ± 0.25", out, re.MULTILINE)
    assert "reference data" in out
    assert "Dong Yu and Li Deng" in out


@pytest.mark.parametrize(
    "change", [{"activation": "relu"}, {"algo__step": 1.0}, {"subspace": 9}, {"solver": "qr"}]
)
def test_no_published_figure_stands_beside_a_changed_setting(change):
    table = published_table(hidden=128, **change)
    assert table.rows == []
    assert table.notes[-1].endswith(f"the preset's {next(iter(change)).replace('__', '.')}.")


@pytest.mark.parametrize("change", [{"hidden": 100}, {"data": "digits"}])
def test_no_published_figure_stands_beside_what_the_paper_did_not_run(change):
    assert published_table(**change).rows == []


def test_every_papers_preset_has_its_reference_and_the_tables_are_whole():
    assert sorted([*papers(), "tiny_mnist", "uci"]) == keys.presets()
    assert len({tuple(row[:3]) for row in papers()["yu_deng_mnist"].rows}) == 36
    assert len({tuple(row[:3]) for row in papers()["chen_pung_long"].rows}) == 10
