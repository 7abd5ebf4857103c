"""What an importance matrix was measured on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.reading.stored import Array


class Calibration(NamedTuple):
    datasets: str
    chunks: int | None
    chunk_size: int | None  # tokens


def was_made_with_importance_matrix(values: Mapping[str, Any]) -> bool:
    """False proves nothing: llama-quantize records it, but other programs may not."""
    return any(key.startswith("quantize.imatrix.") for key in values)


def calibration(values: Mapping[str, Any]) -> Calibration:
    """From the metadata of the matrix itself, or of a quant that was made with one."""

    def count(*keys: str) -> int | None:
        return next((values[key] for key in keys if type(values.get(key)) is int and values[key] > 0), None)

    stored = values.get("imatrix.datasets") or values.get("quantize.imatrix.dataset")
    names = [name for name in (stored.preview if isinstance(stored, Array) else [stored]) if isinstance(name, str)]
    return Calibration(
        datasets=wording.some([wording.shorten(name, 100) for name in names if name]),
        chunks=count("imatrix.chunk_count", "quantize.imatrix.chunks_count"),
        chunk_size=count("imatrix.chunk_size"),
    )
