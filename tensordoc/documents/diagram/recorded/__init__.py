"""The diagram of a model whose wiring was recorded, in an ONNX graph or by a trace."""
