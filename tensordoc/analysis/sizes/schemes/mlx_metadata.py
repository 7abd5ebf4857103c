"""Ollama packs weights as MLX does, and gives the width in the metadata of each tensor's own file."""

from tensordoc.model import Tensor
from tensordoc.reading.checkpoint import Checkpoint

_BITS = {f"int{bits}": bits for bits in range(2, 9)}


def mlx_settings(checkpoint: Checkpoint, weight: Tensor) -> dict[str, int]:
    """As an MLX config would give them. Empty where the file says nothing."""
    own = {entry.key: str(entry.value) for entry in checkpoint.files[weight.file].own_metadata}

    def declared(key: str) -> str:
        """A file of several tensors may have a key for one of them alone."""
        return checkpoint.text(f"{weight.name}.{key}") or own.get(key) or checkpoint.text(key)

    bits, group = _BITS.get(declared("quant_type").lower()), declared("group_size")
    return {"bits": bits, "group_size": int(group)} if bits and group.isdecimal() and len(group) < 10 else {}
