"""Fine-tunes of one base differ in little but the names that they go by."""

import re

from tensordoc.analysis.identity.quantisation import file_label, read_file_name, recipe
from tensordoc.reading.checkpoint import Checkpoint

# This metadata says which model a file holds. Fine-tunes of one base differ in little else.
_IDENTITY = (
    *("general.name", "general.basename", "general.finetune", "general.version", "modelspec.title"),
    *("general.base_model.0.repo_url", "general.source.repo_url", "general.source.huggingface.repository"),
)


_NO_NAMES = ("", "model", "ggmlmodel", "unsloth", "hf", "none")  # what converters write by default


def stated_names(checkpoint: Checkpoint) -> dict[str, str]:
    """Returns the model's names without case, punctuation, remarks in brackets or a type at the end."""
    names = {key: checkpoint.text(key) for key in _IDENTITY}
    file_name = read_file_name(checkpoint)
    if file_name.label:
        names["file"] = re.sub(r"\(.*?\)", "", file_name.model)
    label = file_label(checkpoint) or recipe(checkpoint) or ""
    endings = rf"(?:gguf|b?fp?16|fp?32|{_letters(label)})+$"
    plain = {key: re.sub(endings, "", _letters(name)) for key, name in names.items()}
    return {key: name for key, name in plain.items() if name not in _NO_NAMES}


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
