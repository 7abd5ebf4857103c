"""A model's special tokens, from its vocabulary or its configs."""

from typing import Any, NamedTuple

from tensordoc.analysis.metadata.settings import Settings
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.value_types import as_count
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import read_item
from tensordoc.reading.stored import Array

_MOST_IDS = 32
# Each row has a token's name, GGUF's word for it, and a config's word.
_SPECIAL_TOKENS = (
    ("Beginning of text", "bos", "bos"),
    ("End of text", "eos", "eos"),
    ("End of turn", "eot", "eot"),
    ("End of message", "eom", "eom"),
    ("Padding", "padding", "pad"),
    ("Unknown", "unknown", "unk"),
    ("Separator", "seperator", "sep"),
    ("Class", "cls", "cls"),
    ("Mask", "mask", "mask"),
)
_ENDS = {name for name, word, _ in _SPECIAL_TOKENS if word in ("eos", "eot", "eom")}


class Token(NamedTuple):
    name: str
    id: str  # "" where only its text is known
    text: str | None


def special_tokens(checkpoint: Checkpoint, settings: Settings) -> list[Token]:
    vocabulary = checkpoint.values.get("tokenizer.ggml.tokens")
    found = []
    for name, gguf_word, config_word in _SPECIAL_TOKENS:
        token_id = checkpoint.values.get(f"tokenizer.ggml.{gguf_word}_token_id")
        if type(token_id) is int:
            text = read_item(vocabulary, token_id) if isinstance(vocabulary, Array) else None
            found.append(Token(name, str(token_id), text))
        else:
            key = f"{config_word}_token_id"
            ids = checkpoint.config.get(key) if settings.config.get(key) is None else settings.config[key]
            found += _from_configs(name, ids, checkpoint.tokenizer_config, config_word)
    # generation_config.json may list more tokens that stop generation than config.json does.
    stops = _from_configs("Stop", checkpoint.generation_config.get("eos_token_id"), checkpoint.tokenizer_config, "")
    ends = {token.id for token in found if token.name in _ENDS}
    return found + [token for token in stops if token.id not in ends]


def _from_configs(name: str, ids: Any, tokenizer: Any, word: str) -> list[Token]:
    def content(token: Any) -> str | None:
        text = token.get("content") if isinstance(token, dict) else token
        return text if isinstance(text, str) else None

    texts = as_object(tokenizer.get("added_tokens_decoder"))
    numbers = map(as_count, ids[:_MOST_IDS] if isinstance(ids, list) else [ids])
    listed = [str(number) for number in numbers if number is not None]
    by_id = [Token(name, token_id, content(texts.get(token_id))) for token_id in listed]
    # The tokenizer's own choice may not be the config's, so its text is not put beside an id that it may not have.
    text = content(tokenizer.get(f"{word}_token"))
    return by_id if text is None or any(token.text for token in by_id) else [Token(name, "", text)]
