"""A model, preprocessing included, as C or ONNX that is checked against it."""

from slfn.export.exporting import Export, export_model, exported_bytes

__all__ = ["Export", "export_model", "exported_bytes"]
