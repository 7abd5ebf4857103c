"""The special tokens that a chat template may name."""

from tensordoc.analysis.metadata.secrets import names_a_secret
from tensordoc.embedded_json import as_object
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import read_item
from tensordoc.reading.stored import Array

# This gives a template's name for each token that any tokenizer may have, and GGUF's word for it.
USUAL_TOKENS = {
    "bos_token": "bos",
    "eos_token": "eos",
    "unk_token": "unknown",
    "sep_token": "seperator",
    "pad_token": "padding",
    "cls_token": "cls",
    "mask_token": "mask",
}


def token_variables(checkpoint: Checkpoint) -> dict[str, str]:
    return _from_config(checkpoint) | _from_vocabulary(checkpoint)


def _from_config(checkpoint: Checkpoint) -> dict[str, str]:
    config = checkpoint.tokenizer_config
    declared = {name: token for name, token in config.items() if name.endswith("_token")}
    for section in ("model_specific_special_tokens", "extra_special_tokens"):
        declared |= as_object(config.get(section))
    texts = {name: token.get("content") if isinstance(token, dict) else token for name, token in declared.items()}
    # use_auth_token ends like the others.
    return {name: text for name, text in texts.items() if isinstance(text, str) and not names_a_secret(name)}


def _from_vocabulary(checkpoint: Checkpoint) -> dict[str, str]:
    vocabulary = checkpoint.values.get("tokenizer.ggml.tokens")
    if not isinstance(vocabulary, Array):
        return {}
    ids = {name: checkpoint.values.get(f"tokenizer.ggml.{word}_token_id") for name, word in USUAL_TOKENS.items()}
    texts = {name: read_item(vocabulary, token_id) for name, token_id in ids.items() if type(token_id) is int}
    return {name: text for name, text in texts.items() if text is not None}
