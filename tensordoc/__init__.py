"""Turn a GGUF or safetensors checkpoint into a document people can read.

>>> report = tensordoc.describe(tensordoc.read("model.gguf"))
>>> print(report.to_markdown())
"""

from typing import TYPE_CHECKING, Any

from tensordoc.errors import TensordocError
from tensordoc.version import VERSION

if TYPE_CHECKING:
    from tensordoc.api import Checkpoint, Finding, MetadataEntry, Report, Tensor, describe, read, read_all

__version__ = VERSION
__all__ = [
    "Checkpoint",
    "Finding",
    "MetadataEntry",
    "Report",
    "Tensor",
    "TensordocError",
    "describe",
    "read",
    "read_all",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `tensordoc --version` loads no parser.
    if name in __all__:
        from tensordoc import api

        return getattr(api, name)
    raise AttributeError(f"module 'tensordoc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
