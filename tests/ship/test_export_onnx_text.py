"""An ONNX graph matches categories as Python does, in any runtime that follows the specification."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

from slfn import SLFNRegressor
from slfn.export import export_model

CITIES = ["Oslo", "New York", "Rio  de Janeiro", ""]
ASKED = [*CITIES, " Oslo", "Oslo   ", "  NEW YORK ", "   ", "\tOslo", "Oslo\t", "New", "Rio  de Janeiro Sul"]


@pytest.mark.filterwarnings("ignore::slfn.SlfnWarning")
@pytest.mark.parametrize("runtime", [onnxruntime.InferenceSession, ReferenceEvaluator])
def test_spaces_around_a_category_are_stripped(tmp_path, runtime):
    X = pd.DataFrame(
        {"city": CITIES * 15, "size": ["S", "M", "L"] * 20, "rent": [f"${n}" for n in range(60)]}
    )
    model = SLFNRegressor("elm", hidden=12, dtype="float64").fit(X, np.arange(60) % 4 + np.arange(60) / 30)
    model.save(tmp_path / "model.npz")
    export_model(tmp_path / "model.npz", tmp_path / "model.onnx")
    assert "number in $" in onnx.load(tmp_path / "model.onnx").graph.input[2].doc_string

    session = runtime(str(tmp_path / "model.onnx"))
    for cities in (ASKED, [""]):
        new = pd.DataFrame({"city": cities, "size": " M", "rent": "$7"})
        feed = {name: new[[name]].to_numpy(object) for name in ("city", "size")}
        (values,) = session.run(None, feed | {"rent": np.full((len(new), 1), 7, np.float64)})
        np.testing.assert_allclose(values, model.predict(new), atol=1e-3)
