"""ONNX models, read by walking the protobuf and skipping the weights."""
