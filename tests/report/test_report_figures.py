"""Tests that each of the report's figures shows the right numbers, and can be read alone."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import job, report_on, suite
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix

from slfn.experiment.report.canvas import canvas, scale


def assert_nothing_is_cut_off(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    page = figure.bbox_inches.padded(0.02)
    drawn = figure.get_tightbbox(renderer)
    assert page.contains(*drawn.min), figure.axes[0].get_ylabel()
    assert page.contains(*drawn.max), figure.axes[0].get_ylabel()
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 8


def history(errors):
    return {"history": [{"epoch": epoch, "val_error": error} for epoch, error in enumerate(errors)]}


def test_an_error_of_zero_leaves_the_axis_logarithmic_and_lines_differ_without_colour():
    jobs = [
        job(
            0.5 / hidden / (index + 1),
            algo=f"a_rather_long_name_{index}",
            hidden=hidden,
            fields=history([0.9, 0.01, 0]),
        )
        for index in range(9)
        for hidden in (2.5, 16, 1024)
    ]
    figures = report_on([*jobs, job(algo="forest", hidden=None)]).figures
    assert list(figures) == ["1-error-time", "1-error-units", "1-learning-curves", "1-time-units"]
    assert figures["1-learning-curves"].axes[0].get_yscale() == "symlog"
    assert len({line.get_marker() for line in figures["1-error-units"].legends[0].get_lines()}) == 10
    for figure in figures.values():
        assert_nothing_is_cut_off(figure)


def test_the_diagram_of_critical_differences_names_each_rank():
    errors = np.random.default_rng(0).uniform(0.1, 0.2, (2, 10, 1))
    report = report_on(suite(errors, [f"method_with_a_long_name_{index}" for index in range(10)]))
    figure = report.figures["critical-difference"]
    labels = {
        text.get_text().split()[0][-1]: float(text.get_text().split()[1]) for text in figure.axes[0].texts
    }
    assert labels == {row.method[-1]: row.mean_rank for row in report.numbers["ranks"].itertuples()}
    assert_nothing_is_cut_off(figure)


def test_the_widths_that_were_tried_are_drawn_against_units_and_bytes():
    widths = [{"hidden": h, "bytes": 100 * h, "val_score": 1 / h} for h in (4, 8, 64)]
    report = report_on([job(hidden="smallest", resolved={"hidden": 8}, fields={"widths": widths})])
    units, size = report.figures["1-error-size"].axes
    assert [list(line.get_xdata()) for line in (*units.lines, *size.lines)] == [
        [4, 8, 64],
        [8],
        [400, 800, 6400],
        [800],
    ]


def test_a_classifier_gets_its_confusion_matrix_calibration_and_importances(tmp_path):
    rng = np.random.default_rng(0)
    probability = rng.random(300)
    actual, predicted = (
        np.where(yes, "yes", "$no$") for yes in (rng.random(300) < probability, probability > 0.5)
    )
    columns = {
        "target": actual,
        "prediction": predicted,
        "probability_$no$": 1 - probability,
        "probability_yes": probability,
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "predictions.parquet")
    report = report_on(
        [job(fields={"importances": {"age": 0.01, "a column with a very long name": 0.2}})], tmp_path
    )
    counts = [int(text.get_text()) for text in report.figures["confusion"].axes[0].texts]
    assert counts == list(confusion_matrix(actual, predicted).flat)
    observed, expected = calibration_curve(actual == "yes", probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(
        report.figures["calibration"].axes[0].lines[1].get_data(), [expected, observed]
    )
    assert list(report.tables["importances"].iloc[:, 1]) == ["20.00", "1.00"]
    for figure in report.figures.values():
        assert_nothing_is_cut_off(figure)


def test_a_regressor_gets_its_residuals(tmp_path):
    rows = pd.DataFrame({"target": [1.0, 5, np.nan], "prediction": [2.0, 3, 4]})
    rows.to_parquet(tmp_path / "predictions.parquet")
    dots = report_on([job(regression=True)], tmp_path).figures["residuals"].axes[0].lines[0]
    assert sorted(dots.get_xydata().tolist()) == [[2, -1], [3, 2]]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e6), min_size=2, max_size=4), st.sampled_from("xy"))
def test_the_ticks_enclose_the_values(values, name):
    _, (axes,) = canvas()
    axes.plot(values, values)
    scale(axes, name, values)
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_view_interval()
    ticks = [tick for tick in axis.get_ticklocs() if low <= tick <= high]
    assert low <= min(values) <= max(values) <= high
    assert 2 <= len(ticks) <= 8
    assert ticks[0] <= 1.1 * min(values)
    assert ticks[-1] >= max(values) / 1.1


@pytest.fixture(scope="module")
def width_sweep_figures():
    """Figures of two methods, of which the one that trains faster takes far longer to search."""
    noisy_errors = np.random.default_rng(0).uniform(0.01, 0.05, 100)
    jobs = []
    for hidden, error in {8: 0.42, 32: 0.13, 128: 0.008}.items():
        jobs.append(job(error, algo="usa", hidden=hidden, seconds=hidden / 8, fields=history(noisy_errors)))
        jobs.append(
            job(error, algo="adam", hidden=hidden, seconds=hidden / 16, metrics={"tune_seconds": hidden})
        )
    return report_on(jobs).figures


def test_each_figure_names_its_data_set(width_sweep_figures):
    for figure in width_sweep_figures.values():
        assert [text.get_text() for text in figure.texts] == ["digits"]
        assert_nothing_is_cut_off(figure)


def test_each_point_of_error_against_time_has_its_width_and_no_labels_overlap(width_sweep_figures):
    figure = width_sweep_figures["1-error-time"]
    labels = figure.axes[0].texts
    expected = [(str(hidden), seconds * hidden) for seconds in (1 / 8, 17 / 16) for hidden in (8, 32, 128)]
    assert [(label.get_text(), label.xy[0]) for label in labels] == expected
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [label.get_window_extent(renderer) for label in labels]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert max(figure.axes[0].get_yticks()) == 50


def test_time_against_units_includes_the_search(width_sweep_figures):
    usa, adam = width_sweep_figures["1-time-units"].axes[0].lines
    assert list(usa.get_ydata()) == [1, 4, 16]
    assert list(adam.get_ydata()) == [8.5, 34, 136]


def test_a_learning_curve_has_one_marker_and_names_its_width(width_sweep_figures):
    figure = width_sweep_figures["1-learning-curves"]
    (line,) = figure.axes[0].lines
    assert line.get_markevery() == [-1]
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["usa, 128 units"]
