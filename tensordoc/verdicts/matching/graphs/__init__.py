"""Matching the operators of two ONNX graphs."""
