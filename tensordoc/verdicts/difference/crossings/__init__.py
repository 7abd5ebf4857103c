"""What lies between two formats: the converter to GGUF, an exporter to ONNX, or the graphs of two ONNX files."""
