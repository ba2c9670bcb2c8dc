"""Exporting a model to ONNX, and running the export. Both need the `onnx` extra."""
