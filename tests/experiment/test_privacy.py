"""No label, cell or value of the user's data is in a stored error, warning or log."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from slfn import SlfnError
from slfn.data.readers.opening import naming_faults
from slfn.experiment import redaction

FILE = ("algo=elm", "hidden=4", "data=file", "data.path=rows.csv")


def content_of(path):
    if path.suffix != ".npz":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:  # a model file may be compressed
        return b"".join(map(archive.read, archive.namelist()))


def files_that_hold(text):
    return [path for path in Path("outputs").rglob("*") if path.is_file() and text in content_of(path)]


@pytest.mark.parametrize(
    ("targets", "keys", "secret"),
    [
        (["hepatitis", "well"], ["class_weight={ill:2}", "seed=0,1"], "hepatitis"),
        ([-731.25, 2.5], ["loss=poisson", "algo=lbfgs"], "-731.25"),
        ([-731.25, 2.5], ["target_scale=log"], "-731.25"),
    ],
)
def test_the_terminal_shows_the_data_that_a_stored_error_leaves_out(cli, targets, keys, secret):
    pd.DataFrame({"x": np.arange(100) / 7, "z": np.sin(range(100)), "y": targets * 50}).to_csv(
        "rows.csv", index=False
    )
    assert secret in cli(*FILE, *keys, "-m").err
    assert cli.results()[-1]["status"] == "failed"
    assert not files_that_hold(secret.encode())


def test_a_launchers_log_holds_no_label_and_no_category(cli):
    columns = {
        "x": np.arange(100) / 7,
        "city": ["Oslo"] * 50 + ["Lima"] * 50,
        "y": ["hepatitis", "well"] * 50,
    }
    pd.DataFrame(columns).to_csv("rows.csv", index=False)
    keys = ["algo=elm,usa", "epochs=1", "per_algo.usa.class_weight={ill:2}", "hydra/launcher=submitit_local"]
    assert "'ill'" in cli(*FILE, *keys, "-m").err
    logs = "".join(path.read_text() for path in cli.latest.rglob("*_log.*"))
    assert "FAILED" in logs
    assert "test accuracy" in logs
    assert not [word for word in ("hepatitis", "well", "Oslo") if word in logs]


def test_a_stored_warning_keeps_the_name_of_its_column(cli):
    x = np.random.default_rng(0).normal(size=400)
    pd.DataFrame({"dose": np.where(np.arange(400) % 100 == 7, 1e9, x), "y": x}).to_csv(
        "rows.csv", index=False
    )
    cli(*FILE).ok()
    assert "'dose'" in " ".join(cli.results()[0]["warnings"])


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("The rows' labels are 'a', \"O'Hara\" and b'x'.", "The rows' labels are '...', '...' and b'...'."),
        ("row 3, column 'pay': 'it\\'s \"x\"' isn't a number", "row 3, column 'pay': '...' isn't a number"),
        ("In 2 rows, 'age' is 'old'.", "In 2 rows, 'age' is '...'."),
    ],
)
def test_what_is_quoted_is_masked_unless_it_is_a_name(text, stored):
    assert redaction.message(text, {"age"}) == stored


def test_the_message_of_a_library_is_stored_without_its_values():
    cell, row = "Bloggs", "Expected 2 columns, got 3: Joe,Bloggs,52000"
    with pytest.raises(SlfnError, match=cell) as refusal, naming_faults(Path("a.csv"), "CSV", (ValueError,)):
        raise ValueError(row)
    assert redaction.error_line(refusal.value).startswith("Cannot read a.csv as CSV: ValueError. Check")

    with pytest.raises(KeyError) as fault:  # noqa: PT012
        try:
            float(cell)
        except ValueError:
            {}[52 * 1000.5]
    stored = redaction.error_traceback(fault.value)
    assert "could not convert string to float: '...'" in stored
    assert stored.endswith("KeyError: ...\n")


def test_each_kind_of_data_is_only_where_the_privacy_page_says(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.normal(size=600), "city": rng.choice(["Oslo", "Lima"], 600)})
    table["email"] = [f"bloggs{row // 2}@example.org" for row in range(600)]  # rare, and without effect
    table["diagnosis"] = np.where(table.dose + (table.city == "Oslo") > 1, "hepatitis", "well")
    table.to_csv("rows.csv", index=False)
    cli(*FILE).ok()

    def names_of_files(text):
        return {path.name for path in files_that_hold(text)}

    assert not names_of_files(b"bloggs")
    assert names_of_files(b"Oslo") == {"model.npz", "result.json"}  # the latter for its plots
    (result,) = cli.results()
    assert [name for name, value in result.items() if "hepatitis" in str(value)] == [
        "params",
        "diagnostics",
    ]
    assert [name for name, value in result.items() if "Oslo" in str(value)] == ["diagnostics"]
    assert [name for name, value in result["params"].items() if value == "hepatitis"] == ["positive"]
    assert "hepatitis" not in str(cli.runs()[0].data.tags)
    columns = list(pd.read_parquet(cli.latest / "predictions.parquet"))
    assert columns == ["row", "target", "prediction", "probability_hepatitis", "probability_well"]
