"""The few lines that run an ONNX model with onnxruntime."""

from tensordoc.analysis.graphs.placeholders import placeholder_shapes, starts_at_zero
from tensordoc.documents.card.downloads import Published, UsageStep, literal
from tensordoc.model import Port

_NUMPY_TYPES = {"F16": "float16", "F32": "float32", "F64": "float64", "BOOL": "bool_"}
_NUMPY_TYPES |= {
    f"{letter}{bits}": f"{word}{bits}" for letter, word in (("I", "int"), ("U", "uint")) for bits in (8, 16, 32, 64)
}
_MOST_INPUTS = 8


def _array(port: Port, shape: tuple[int, ...]) -> str:
    return f"np.{'zeros' if starts_at_zero(port) else 'ones'}({shape}, np.{_NUMPY_TYPES[port.type]})"


def onnxruntime_steps(file: Published) -> list[UsageStep]:
    """There is no step unless every input is an array that numpy can make."""
    graph = file.entry.report.checkpoint.graph
    if graph is None or file.entry.may_not_load:
        return []
    shapes = placeholder_shapes(graph)
    if any(port.name not in shapes or port.type not in _NUMPY_TYPES for port in graph.inputs):
        return []
    arrays = {port.name: _array(port, shapes[port.name]) for port in graph.inputs}
    rest = []
    if len(arrays) > _MOST_INPUTS:  # The many inputs of a cache are all alike.
        commonest = max(set(arrays.values()), key=lambda array: (list(arrays.values()).count(array), array))
        arrays = {name: array for name, array in arrays.items() if array != commonest}
        rest = ["for each in session.get_inputs():", f"    inputs.setdefault(each.name, {commonest})"]
    lines = [
        "import numpy as np",
        "import onnxruntime",
        "",
        f"session = onnxruntime.InferenceSession({literal(file.local_path)})",
        "inputs = {",
        *(f"    {literal(name)}: {array}," for name, array in arrays.items()),
        "}",
        *rest,
        "outputs = session.run(None, inputs)",
    ]
    text = "With [onnxruntime](https://onnxruntime.ai), where the arrays stand in for your own data:"
    return [UsageStep(text, "\n".join(lines), "python")]
