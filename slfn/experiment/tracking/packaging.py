"""Packaging a model file as an MLflow model, with the code that loads it.

A requirement named `slfn` would make pip fetch whatever an index holds under that name. So slfn, and any
plugin of the activation, travel in one archive, and only the libraries under them are required.
"""

import io
import json
import platform
import re
import shutil
import zipfile
from functools import cache
from importlib.metadata import Distribution, distribution, version
from pathlib import Path
from typing import TYPE_CHECKING

from slfn import registry
from slfn.experiment.tracking import slfn_loader, source_code

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel
    from mlflow.models import ModelSignature

DATA = "data"
_CODE = "code"
_LOADER = Path(slfn_loader.__file__)
_MLFLOW_TYPES = {bool: "boolean", int: "long", float: "double"}
_NOT_FOR_SERVING = re.compile(r"slfn/(commands/|conf/|export/|experiment/(?!__init__|pyfunc))|.*__pycache__/")


def _archive(packages: list[str], distributions: list[Distribution]) -> bytes:
    """Zip the packages' source with their entry points, by which a model file's activation is found."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for package in packages:
            for name, file in source_code.files(package, "*").items():
                if not _NOT_FOR_SERVING.match(name):
                    archive.writestr(name, file.read_bytes())
        for provider in distributions:
            info = f"{provider.name.replace('-', '_')}-{provider.version}.dist-info"
            metadata = f"Metadata-Version: 2.1\nName: {provider.name}\nVersion: {provider.version}\n"
            archive.writestr(f"{info}/METADATA", metadata)
            archive.writestr(f"{info}/entry_points.txt", provider.read_text("entry_points.txt") or "")
    return buffer.getvalue()


@cache
def _environment(module: str, provider: str) -> dict[str, bytes]:
    """Return the code and requirement files of every model whose activation comes from `module`."""
    imports = source_code.Imports(module)
    slfn = distribution("slfn")
    needed = [re.split(r"[^\w.-]", line)[0] for line in slfn.requires or () if ";" not in line]
    pins = [f"{name}=={version(name)}" for name in sorted({*needed, *imports.libraries})]
    python = platform.python_version()
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]}
    virtual = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    providers = [distribution(name) for name in {"slfn", provider}]
    return {
        f"{_CODE}/{slfn_loader.ARCHIVE}": _archive(["slfn", *imports.packages], providers),
        f"{_CODE}/{_LOADER.name}": _LOADER.read_bytes(),
        "requirements.txt": "\n".join(pins).encode(),
        "conda.yaml": json.dumps(conda, indent=1).encode(),  # JSON is YAML
        "python_env.yaml": json.dumps(virtual, indent=1).encode(),
    }


def _provider_of(activation: str | None) -> tuple[str, str]:
    """Return the module and the distribution that provide an activation."""
    for plugin in registry.plugins("activation"):
        if plugin.name == activation and plugin.entry.dist:
            return plugin.entry.module, plugin.entry.dist.name
    return "slfn", "slfn"


def _output_types(file: Path) -> dict[str, str]:
    """Return MLflow's type for the predictions of each target, by the target's name."""
    from slfn.model.classification import ClassDecoder
    from slfn.model.file import load_model

    targets = load_model(file).decoder
    if not isinstance(targets, ClassDecoder):
        return dict.fromkeys(targets.output_names, "double")
    types = (_MLFLOW_TYPES.get(type(labels.tolist()[0]), "string") for labels in targets.labels)
    return dict(zip(targets.names, types, strict=True))


def _signature(file: Path) -> "ModelSignature":
    """Describe the model's outputs and request parameters.

    It names no inputs, or MLflow would refuse tables that the model reads, such as whole numbers for floats.
    """
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

    from slfn.experiment.pyfunc import PARAMS

    outputs = [ColSpec(kind, name) for name, kind in _output_types(file).items()]
    params = [ParamSpec(name, _MLFLOW_TYPES[type(default)], default) for name, default in PARAMS.items()]
    return ModelSignature(outputs=Schema([*outputs]), params=ParamSchema(params))


def write(folder: Path, file: Path, activation: str | None, logged: "LoggedModel") -> None:
    """Fill an empty folder with the MLflow model of a model file."""
    from mlflow.models import Model
    from mlflow.pyfunc import add_to_model

    for name in (_CODE, DATA):
        (folder / name).mkdir()
    for name, content in _environment(*_provider_of(activation)).items():
        (folder / name).write_bytes(content)
    shutil.copyfile(file, folder / DATA / file.name)
    model = Model(
        artifact_path=logged.artifact_location,
        run_id=logged.source_run_id,
        signature=_signature(file),
        model_uuid=logged.model_id,
        model_size_bytes=file.stat().st_size,
        model_id=logged.model_id,
    )
    add_to_model(model, _LOADER.stem, f"{DATA}/{file.name}", _CODE, "conda.yaml", "python_env.yaml")
    model.save(str(folder / "MLmodel"))
