"""Which LoRAs and embeddings diffusers is known to load whole."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from tensordoc.knowledge.families import family_row
from tensordoc.knowledge.namings import LoraForm
from tensordoc.reading.checkpoint import Checkpoint

_MODULE_AND_PART = r"(?s)(.*?)(?:\.(lora[._]\w+\.weight|alpha))?"
_CLIP_WIDTHS = (768, 1024)  # SD1.x and SD2.x


# SDXL's embeddings have a tensor for each text encoder. This is how the pipeline's attributes end.
SDXL_ENCODERS = {"clip_l": "", "clip_g": "_2"}


def read_whole_by(checkpoint: Checkpoint, families: Sequence[str]) -> list[str]:
    """Returns the families among these whose pipelines load all of the LoRA."""
    if not _is_named_safetensors(checkpoint):
        return []
    parts: dict[str, set[str]] = defaultdict(set)
    for tensor in checkpoint.tensors:
        if found := re.fullmatch(_MODULE_AND_PART, tensor.name):
            parts[found[1]].add(found[2])
    return [name for name in families if any(_has_form(parts, form) for form in family_row(name).loras)]


def _has_form(parts: dict[str, set[str]], form: LoraForm) -> bool:
    if not all(own == form.parts and re.fullmatch(form.modules, module) for module, own in parts.items()):
        return False
    if not form.per_block:
        return True
    counts = Counter(re.findall(r"\d+", module)[0] for module in parts)
    return counts == {str(block): form.per_block for block in range(len(counts))}


def embedding_form(checkpoint: Checkpoint) -> Literal["sdxl", "named", "unnamed"] | None:
    """A named embedding holds the word for the prompt as its tensor's name."""
    names = [tensor.name for tensor in checkpoint.tensors]
    if _is_named_safetensors(checkpoint) and set(names) == SDXL_ENCODERS.keys():
        return "sdxl"
    is_pickle = checkpoint.format == "pytorch" and checkpoint.files[0].name.endswith((".pt", ".bin"))
    is_for_one_clip = len(names) == 1 and checkpoint.tensors[0].shape[-1] in _CLIP_WIDTHS
    if not is_for_one_clip or not (_is_named_safetensors(checkpoint) or is_pickle):
        return None
    return "named" if names[0].startswith("<") else "unnamed"


def _is_named_safetensors(checkpoint: Checkpoint) -> bool:
    """diffusers goes by the file's name."""
    return checkpoint.format == "safetensors" and checkpoint.files[0].name.endswith(".safetensors")
