"""The size of a LoRA module's update, without forming its matrix."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tensordoc.analysis.adapters.adapted_modules import AdaptedModule
from tensordoc.weights.decoding import Numbers, decode
from tensordoc.weights.gathering import TensorReader
from tensordoc.weights.ranges import in_torch_order


def update_norms(
    reader: TensorReader, modules: Sequence[AdaptedModule], advance: Callable[[int], object]
) -> dict[str, float]:
    norms = {}
    for adapted in modules:
        with np.errstate(all="ignore"):
            norm = _norm(reader, adapted)
        if norm is not None:
            norms[adapted.module.name] = abs(adapted.scale or 0) * norm
        advance(sum(tensor.bytes for tensor in adapted.module.parts.values()))
    return norms


def _norm(reader: TensorReader, adapted: AdaptedModule) -> float | None:
    """Returns the Frobenius norm of up @ down, whose square is the sum of (up.T @ up) * (down @ down.T)."""
    parts, rank = adapted.module.parts, adapted.rank or 0

    def factor(part: str) -> Numbers:
        tensor = in_torch_order(parts[part])
        return decode(reader, tensor, 0, tensor.elements).reshape(reader.checkpoint.torch_shape(tensor))

    try:
        up, down = (
            (factor("mlx_up").T, factor("mlx_down").T) if "mlx_up" in parts else (factor("up"), factor("down"))
        )
        if down.shape[0] != rank:  # GGUF stores the token embedding's the other way round.
            down = down.T
        if "mid" in parts:
            # Only the core's product with the other factors' triangular parts counts, and that is small.
            left, right = np.linalg.qr(up.reshape(-1, rank), "r"), np.linalg.qr(down.reshape(rank, -1).T, "r")
            return float(
                np.linalg.norm(
                    np.einsum("ai,ijk,bj->abk", left, factor("mid").reshape(rank, rank, -1), right, optimize=True)
                )
            )
        if up.shape[1] != rank or down.shape[0] != rank or up.size != up.shape[0] * rank:
            return None
        up, down = up.reshape(-1, rank), down.reshape(rank, -1)
        if "singular_values" in parts:
            down = down * factor("singular_values").reshape(rank, 1)
    except (ValueError, IndexError):  # The factors do not fit each other.
        return None
    return math.sqrt(abs(float(np.sum((up.T @ up) * (down @ down.T)))))
