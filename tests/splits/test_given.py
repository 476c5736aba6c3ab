"""`split.given`, and the rows of a suite that are one data set's splits."""

import numpy as np
import pandas as pd
import pytest

from slfn.data.config import DataConfig
from slfn.data.loading import fingerprint, load
from slfn.data.splits import SplitConfig
from slfn.errors import SlfnError
from slfn.experiment.config import preflight
from slfn.experiment.config.command import Command
from slfn.experiment.config.plan import planned

ROWS = 80
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)).round(4), columns=["a", "b", "y"])
MARKS = pd.DataFrame({f"split_{split}": (np.arange(ROWS) % 4 == split).astype(int) for split in range(3)})


def numbers(rows):
    return np.concatenate(rows.reduce(lambda chunk: [chunk.numbers])).tolist()


def checked_jobs(*words):
    with planned(Command.of(list(words))) as plan:
        preflight.check(plan)
        return [(job.label, job.keys["split.fold"]) for job in plan.jobs]


@pytest.mark.parametrize("stream", [False, True])
def test_the_marked_rows_test_and_the_others_train(divide, saved, stream):
    table = TABLE.assign(y=TABLE["y"].mask(TABLE.index == 1))  # it still has its row in the file of splits
    data = divide(table, stream=stream, given=saved(MARKS), fold=1)
    assert numbers(data.test) == list(range(5, ROWS, 4))
    assert sorted(numbers(data.train) + numbers(data.val)) == [row for row in range(ROWS) if row % 4 != 1]


@pytest.mark.parametrize(
    ("marks", "options"),
    [
        (MARKS, {"header": False}),
        (MARKS, {"index": True}),
        (MARKS, {"sep": ";"}),
        (MARKS.set_axis([0, 1, 2], axis=1), {}),
        (MARKS.astype(bool), {}),
        (MARKS.astype(float), {}),
        (MARKS[["split_0"]], {}),
    ],
)
def test_a_file_of_splits_reads_the_same_however_it_was_saved(divide, saved, marks, options):
    assert numbers(divide(TABLE, given=saved(marks, **options), fold=0).test) == list(range(0, ROWS, 4))


def test_a_named_set_takes_given_splits_and_the_fingerprint_follows_them(saved):
    config = DataConfig(name="diabetes")
    first, second = (SplitConfig(given=saved({"test": np.arange(442) < rows})) for rows in (100, 50))
    assert numbers(load(config, first, 0).test) == list(range(100))
    assert len({fingerprint(config, split) for split in (first, second, SplitConfig())}) == 3


@pytest.mark.parametrize(
    ("marks", "settings", "message"),
    [
        (MARKS[1:], {}, r"0\.csv has 79 rows, and .*1\.csv has 80"),
        (MARKS.replace({"split_2": {1: 2}}), {}, r"0\.csv, row 4, column 'split_2' has '2'"),
        (MARKS.mask(MARKS.eq(1) & [0, 1, 0]), {}, "row 3, column 'split_1' has ''"),
        (MARKS.assign(split_2=0), {}, "Split 2 of .* has no test rows"),
        (MARKS.assign(split_1=1), {}, "Split 1 of .* has no training rows"),
        (MARKS, {"fold": 3}, "has no split 3"),
        (MARKS, {"folds": 3}, "split.given and split.folds"),
        (MARKS, {"test": TABLE}, "split.given and data.test_path"),
    ],
)
def test_bad_splits_are_refused(divide, saved, marks, settings, message):
    with pytest.raises(SlfnError, match=message):
        divide(TABLE, **{"given": saved(marks), "fold": 0} | settings)


def test_each_column_is_a_job(saved):
    words = "data=file", f"data.path={saved(TABLE)}", f"split.given={saved(MARKS)}"
    assert checked_jobs(*words) == [(None, 0), (None, 1), (None, 2)]
    assert checked_jobs(*words, "split.fold=2") == [(None, 2)]


def test_the_sets_of_a_suite_may_have_different_splits(saved):
    table = saved(TABLE)
    suite = pd.DataFrame(
        [
            ("pairs", saved(TABLE[:60]), saved(TABLE[60:]), None),
            ("three", table, None, saved(MARKS)),
            ("one", table, None, saved(MARKS[["split_0"]])),
            ("pairs", saved(TABLE[20:]), saved(TABLE[:20]), None),
        ],
        columns=["name", "data.path", "data.test_path", "split.given"],
    )
    expected = [("pairs", 0), ("pairs", 1), ("three", 0), ("three", 1), ("three", 2), ("one", 0)]
    assert checked_jobs(f"suite={saved(suite)}") == expected
    assert checked_jobs(f"suite={saved(suite.drop(2))}", "split.fold=1") == [("pairs", 1), ("three", 1)]
    for row, column, message in [
        (2, "split.given", "row one .* has 79 rows"),
        (3, "data.test_path", "row pairs"),
    ]:
        broken = suite.copy()
        broken.loc[row, column] = saved(MARKS[1:])
        with pytest.raises(SlfnError, match=message):
            checked_jobs(f"suite={saved(broken)}")
