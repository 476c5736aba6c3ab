"""A model file as an ONNX graph, preprocessing included."""

import os

from slfn.errors import SlfnError
from slfn.files import atomic_write


def export_onnx(model_path: str | os.PathLike[str], output_path: str | os.PathLike[str]) -> None:
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise SlfnError("Exporting needs the ONNX libraries: pip install 'slfn[onnx]'.") from error
    from slfn.export.network import to_onnx
    from slfn.model.file import load_model

    model = load_model(model_path)
    if os.path.exists(output_path) and os.path.samefile(model_path, output_path):
        raise SlfnError(
            f"Writing to {output_path} would replace the model. Give another name, such as model.onnx."
        )
    content = to_onnx(model).SerializeToString()
    with atomic_write(output_path) as file:
        file.write(content)
