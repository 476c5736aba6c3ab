"""A model file as an MLflow model, for `mlflow.pyfunc.load_model` and `mlflow models serve`."""

import json
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from slfn import registry


@cache
def _requirement(name: str) -> str:
    """Where the package came from, if not from an index: there, the name may be somebody else's."""
    installed = distribution(name)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"{name} @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}{folder}"
    return f"{name} @ {origin['url']}" if origin else f"{name}=={installed.version}"


def write_pyfunc(model: Path, folder: Path, params: dict[str, Any]) -> None:
    import mlflow.pyfunc

    providers = [p.entry.dist for p in registry.plugins("activation") if p.name == params.get("activation")]
    packages = dict.fromkeys(["slfn", *(dist.name for dist in providers if dist)])
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module=__name__,
        data_path=str(model),
        pip_requirements=[_requirement(name) for name in packages],  # inferring them takes seconds
    )


def _load_pyfunc(path: str) -> Any:
    """MLflow calls this, by this name, from every model that was ever logged."""
    from slfn.estimators import load

    return load(path)
