"""What the report computes from results whose right answers are known."""

import csv
import re
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from slfn.experiment.config import keys
from slfn.experiment.report.comparison_tables import matches_table, pairs_table
from slfn.experiment.report.comparisons import matches, pairs
from slfn.experiment.report.documents import Report
from slfn.experiment.report.groups import Spread, group_runs, tasks_of
from slfn.experiment.report.published import papers, preset_settings
from slfn.experiment.report.runs import Run
from slfn.experiment.report.summary import print_summary
from slfn.experiment.report.tables import published_tables, results_table, spread_text


def result(error=0.1, *, status="finished", regression=False, seconds=1.0, picked=(), top=(), **requested):
    """A result.json. In keywords, `algo__step` stands for `algo.step`."""
    requested = {"data": "digits", "algo": "elm", "solver": "cholesky", "hidden": 8, "seed": 0} | {
        key.replace("__", "."): value for key, value in requested.items()
    }
    metrics = {"test_error": error, "train_seconds": seconds, "test_seconds": requested["hidden"] / 1000}
    metrics |= {} if regression else {"test_accuracy": 1 - error}
    params, metrics = requested | dict(picked), metrics if status == "finished" else {}
    return {"status": status, "requested": requested, "params": params, "metrics": metrics, **dict(top)}


def over_seeds(errors, **options):
    return [result(error, seed=seed, **options) for seed, error in enumerate(errors)]


def groups_of(results):
    return group_runs(list(map(Run.from_result, results)))


def rows_of(results):
    return results_table(groups_of(results)).rows


def task_of(results):
    (task,) = tasks_of(groups_of(results))
    return task


def test_mean_and_sample_deviation_over_seeds_with_failures_counted_apart():
    failures = [result(status="failed", seed=3, top={"error": "No room."}), result(status="killed", seed=4)]
    table = results_table(groups_of(over_seeds([0.1, 0.2, 0.3]) + failures))
    (row,) = table.rows
    assert (row["runs"], row["failed"], row["test accuracy %"]) == ("3", "2", "80.00 ± 10.00")
    assert "1 failed: No room." in table.notes[0]


def test_one_seed_has_no_deviation_and_regression_has_no_accuracy():
    table = results_table(groups_of([result(54.321, regression=True)]))
    assert table.rows[0]["test RMSE"] == "54.32"
    assert "test accuracy %" not in table.columns


def test_values_resolved_for_each_seed_do_not_split_a_group():
    results = [
        result(seed=seed, algo="auto", ridge="auto", picked={"ridge": seed, "algo": "adam"})
        for seed in (1, 2)
    ]
    (row,) = rows_of(results)
    assert (row["algo"], row["runs"]) == ("auto (adam)", "2")


@pytest.mark.parametrize(
    "key", ["ridge", "algo__step", "data__target", "data__validation", "dtype", "threads"]
)
def test_any_setting_that_differs_splits_a_group_and_gets_a_column(key):
    rows = rows_of([result(seed=seed, **{key: seed}) for seed in (10, 9)])
    assert [(row[key.replace("__", ".")], row["runs"]) for row in rows] == [("9", "1"), ("10", "1")]


def test_a_file_that_changed_under_its_name_is_other_data():
    results = [result(seed=seed, picked={"data.fingerprint": content}) for seed, content in enumerate("ab")]
    assert [row["data.fingerprint"] for row in rows_of(results)] == ["a", "b"]
    assert len(tasks_of(groups_of(results))) == 2


def test_keys_that_follow_the_algorithm_are_told_once_and_not_as_columns():
    results = [result(algo="usa", epochs=30, algo__step=1), result(algo="a_usa", epochs=50, algo__step=2)]
    table = results_table(groups_of(results))
    assert table.columns[:3] == ["algo", "hidden", "runs"]
    assert table.notes == ["The key epochs is 30 for usa; 50 for a_usa."]


def test_repeats_count_once_by_the_newest_finished_run():
    tries = [(3, 0.2, "finished"), (4, 0, "killed"), (1, 0, "failed"), (2, 0.9, "finished")]
    results = [result(error, status=status, top={"started": time}) for time, error, status in tries]
    (row,) = rows_of(results)
    assert (row["runs"], row["failed"], row["test accuracy %"]) == ("1", "0", "80.00")


def test_runs_of_different_code_are_pointed_out():
    results = [result(seed=seed, top={"versions": {"numpy": "2", "source": seed}}) for seed in (0, 1)]
    assert "more than one version of: source." in Report("s", list(map(Run.from_result, results))).overview()


CASES = st.tuples(st.sampled_from(["elm", "usa"]), st.sampled_from([8, 16]), st.integers(0, 3))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.dictionaries(CASES, st.floats(0, 1), min_size=1), st.randoms(use_true_random=False))
def test_order_and_copies_change_no_mean(errors, random):
    results = [
        result(error, algo=algo, hidden=hidden, seed=seed) for (algo, hidden, seed), error in errors.items()
    ]
    groups = groups_of(random.sample(results * 2, 2 * len(results)))
    assert sum(len(group.runs) for group in groups) == len(errors)
    for group in groups:
        own = [error for case, error in errors.items() if case[:2] == (group.settings["algo"], group.hidden)]
        assert group.mean("test_error") == pytest.approx(statistics.mean(own))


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
    assert spread_text("test_rmse", Spread(*spread)) == text


def test_the_fewest_units_are_set_against_the_best_elm_not_the_widest():
    errors = {"elm": [0.5, 0.3, 0.1, 0.2], "usa": [0.15, 0.1, 0.05, 0.01], "usua": [0.4, 0.3, 0.12, 0.2]}
    results = [
        result(e, algo=a, hidden=h) for a in errors for h, e in zip((2, 4, 64, 128), errors[a], strict=True)
    ]
    rows = matches_table([task_of(results)]).rows
    assert [(row["method"], row["hidden"], row["size ratio"], row["test time ratio"]) for row in rows] == [
        ("best: elm", "64", "1", "1"),
        ("usua", "no match; best at 64", "", ""),
        ("usa", "4", "1/16", "1/16"),
    ]


def test_nothing_is_matched_without_an_elm():
    assert matches(task_of([result(algo="usa"), result(algo="usua")])) == []


def test_the_paired_interval_is_scipys_on_the_shared_seeds_only():
    elm, usa = [0.31, 0.25, 0.28, 0.35, 0.99], [0.22, 0.20, 0.27, 0.24]
    (pair,) = pairs(task_of(over_seeds(elm, seconds=2) + over_seeds(usa, algo="usa", seconds=5)[::-1]))
    assert pair.interval == pytest.approx(tuple(stats.ttest_rel(usa, elm[:4]).confidence_interval()))
    assert (pair.seeds, pair.difference, pair.train_time_ratio) == pytest.approx((4, -0.065, 2.5))


def test_pairs_share_their_data_width_and_seeds():
    others = [result(algo="usa", hidden=16), result(algo="usua", seed=1), result(algo="a_usa", data="magic")]
    results = [result(), result(0.05, solver="qr"), *others]
    (row,) = pairs_table(tasks_of(groups_of(results))).rows
    assert (row["A"], row["B"]) == ("elm solver=cholesky", "elm solver=qr")
    assert (row["test error, B - A"], row["95% interval"]) == ("-5.00 points", "needs 2 seeds")


def test_among_many_methods_only_swapped_plugins_are_paired():
    found = pairs(task_of([result(algo=algo, ridge=ridge) for algo in ("elm", "usa") for ridge in range(20)]))
    assert [(p.first.settings["ridge"], p.second.settings["ridge"]) for p in found] == [
        (r, r) for r in range(20)
    ]


def preset_result(preset, algo, **changes):
    return result(top={"preset": preset}, **preset_settings(preset, (f"algo={algo}",)) | changes)


def test_the_summary_puts_the_published_figure_beside_ours(capsys):
    print_summary([preset_result("yu_deng_mnist", algo, hidden=128, threads=7) for algo in ("wa_usa", "usa")])
    out = capsys.readouterr().out
    assert re.search(r"^usa +128 +1 +90.00 +89.81 ± 0.76", out, re.MULTILINE)
    assert re.search(r"^wa_usa +128 +1 +90.00 +96.03 ± 0.25", out, re.MULTILINE)
    assert "reference data" in out
    assert "Dong Yu and Li Deng" in out


@pytest.mark.parametrize(
    "change", [{"activation": "relu"}, {"algo__step": 1.0}, {"subspace": 9}, {"solver": "qr"}]
)
def test_no_published_figure_stands_beside_a_changed_setting(change):
    (table,) = published_tables(groups_of([preset_result("yu_deng_mnist", "wa_usa", hidden=128, **change)]))
    assert table.rows == []
    assert table.notes[-1].endswith(f"the preset's {next(iter(change)).replace('__', '.')}.")


@pytest.mark.parametrize("change", [{"hidden": 100}, {"data": "digits"}])
def test_no_published_figure_stands_beside_what_the_paper_did_not_run(change):
    (table,) = published_tables(groups_of([preset_result("yu_deng_mnist", "wa_usa", **change)]))
    assert table.rows == []


def test_every_preset_has_its_reference_and_the_tables_are_whole():
    assert sorted(papers()) == keys.presets()
    assert len({tuple(row[:3]) for row in papers()["yu_deng_mnist"].rows}) == 36
    assert len({tuple(row[:3]) for row in papers()["chen_pung_long"].rows}) == 10


def test_the_csv_has_full_precision_and_every_setting(tmp_path):
    errors = [1 / 3, 1 / 7, 1 / 9]
    results = over_seeds(errors, subspace=None) + over_seeds([0.5] * 3, algo="usa", subspace=None)
    Report("s", list(map(Run.from_result, results))).write(tmp_path)
    elm, _ = csv.DictReader((tmp_path / "report.csv").read_text().splitlines())
    assert float(elm["test_error_mean"]) == pytest.approx(statistics.mean(errors), rel=1e-14)
    assert float(elm["test_error_sd"]) == pytest.approx(statistics.stdev(errors), rel=1e-14)
    assert (elm["data"], elm["subspace"]) == ("digits", "null")
    (pair,) = csv.DictReader((tmp_path / "pairs.csv").read_text().splitlines())
    assert float(pair["difference"]) == pytest.approx(0.5 - statistics.mean(errors))


def test_users_text_stays_text_in_every_format(tmp_path):
    name = "=SUM(1)|<script>alert(1)</script> $\\x$ [a](b)\n\x1b[2J é 表"
    report = Report("<b>s</b>", [Run.from_result(result(algo=name)), Run.from_result(result())])
    report.write(tmp_path)
    page, markdown = ((tmp_path / f"report.{suffix}").read_text("utf-8") for suffix in ("html", "md"))
    assert "&lt;script&gt;" in page
    assert not re.search("<script|<b>s", page)
    assert r"| =SUM(1)\|\<script\>alert(1)\</script\> \$\\x\$ \[a\](b)  \[2J é 表 |" in markdown
    with (tmp_path / "report.csv").open(encoding="utf-8", newline="") as file:
        assert [row["algo"] for row in csv.DictReader(file)] == ["elm", f"'{name}"]
    assert "\x1b" not in report.text()


def test_a_sweep_in_which_every_job_failed_still_has_a_report(tmp_path):
    Report("s", [Run.from_result(result(status="failed", top={"error": "No room."}))]).write(tmp_path)
    assert "No room." in (tmp_path / "report.html").read_text("utf-8")
