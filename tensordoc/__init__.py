"""Turn a GGUF, safetensors, PyTorch or ONNX checkpoint into a document people can read.

>>> report = tensordoc.describe(tensordoc.read("model.gguf"))
>>> print(report.to_markdown())
"""

from tensordoc.api import (
    Checkpoint,
    Finding,
    MetadataEntry,
    Report,
    Tensor,
    describe,
    diff,
    list_models,
    read,
    read_all,
)
from tensordoc.errors import TensordocError
from tensordoc.version import VERSION

__version__ = VERSION
__all__ = [
    "Checkpoint",
    "Finding",
    "MetadataEntry",
    "Report",
    "Tensor",
    "TensordocError",
    "describe",
    "diff",
    "list_models",
    "read",
    "read_all",
]
