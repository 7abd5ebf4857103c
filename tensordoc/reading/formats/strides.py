"""The arithmetic of views, whose strides say how many elements lie between neighbours along each axis."""

import math
from collections.abc import Sequence


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """Counts the elements from a view's first to its last, including any that lie between."""
    if not all(shape):
        return 0
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))


def is_row_by_row(shape: Sequence[int], strides: Sequence[int]) -> bool:
    expected = 1
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if length > 1 and stride != expected:
            return not math.prod(shape)
        expected *= length
    return True


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Tells whether a view's elements fill their span, each once, in whatever order."""
    axes = sorted(zip(strides, shape, strict=True), reverse=True)
    return is_row_by_row([length for _, length in axes], [stride for stride, _ in axes])
