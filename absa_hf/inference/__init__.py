"""Inference: the pipeline, batch jobs, explanations and ONNX."""
