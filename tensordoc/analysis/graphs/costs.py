"""The multiply-adds of one convolution, product or recurrent layer. Biases, norms and activations have none."""

from collections.abc import Callable, Iterable
from typing import Any

from tensordoc.analysis.graphs.shapes import LACKING, Call, Shape, einsum_axes, product


def cost_of(rule: str, call: Call, output: Shape) -> int | None:
    try:
        count = product(_FACTORS[rule](call, output))
    except LACKING:
        return None
    return count if type(count) is int else None


def _convolution(call: Call, output: Shape) -> Iterable[Any]:
    return (*(call.first if call.attributes.get("transposed") else output), *call.second[1:])


def _einsum(call: Call, output: Shape) -> Iterable[Any]:
    """The cost of three operands or more depends on the order in which they are taken."""
    lengths, result = einsum_axes(call)
    if len(call.inputs) > 2:
        return [None]
    return lengths.values() if len(call.inputs) == 2 and len(result) < len(lengths) else [0]


def _recurrent(call: Call, output: Shape) -> Iterable[Any]:
    """Each matrix is applied once at each position. ONNX has two of them, and torch has those of every layer."""
    if call.type.islower():
        matrices = [each.shape for each in call.inputs[1:] if len(each.shape) == 2][call.attributes["states"] :]
    else:
        matrices = [each.shape for each in call.inputs[1:3]]
    return (*call.first[:-1], sum(map(product, matrices)))


def _attention(call: Call, output: Shape) -> Iterable[Any]:
    """Each query meets every key and every value, whatever is masked afterwards."""
    past = call.inputs[4].shape[-2] if call.type == "Attention" and call.inputs[4:] and call.inputs[4] else 0
    return (product(call.first) + product(output), call.second[-2] + past)


_FACTORS: dict[str, Callable[[Call, Shape], Iterable[Any]]] = {
    "convolution": _convolution,
    "transposed": lambda call, output: (*call.first, *call.second[1:]),
    "product": lambda call, output: (*output, call.first[-2 if call.attributes.get("transA") else -1]),
    "grouped": lambda call, output: (*call.first, output[-1]),
    "einsum": _einsum,
    "recurrent": _recurrent,
    "attention": _attention,
}
