"""A model's design in a few lines: layers, width, heads, context, vocabulary."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensordoc import wording
from tensordoc.checkpoint import Checkpoint
from tensordoc.formats.gguf_values import read_item
from tensordoc.metadata.embedded_json import as_object
from tensordoc.metadata.settings import Settings
from tensordoc.model import Array
from tensordoc.report.facts import Fact, facts

# Its name, GGUF's word for it, and a config's.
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


class Token(NamedTuple):
    name: str
    id: str  # "" where only its text is known
    text: str | None


def design_facts(checkpoint: Checkpoint, settings: Settings) -> list[Fact]:
    def listed(key: str) -> str | None:
        values = sorted(set(settings.numbers(key)))
        if len(values) <= 1:
            return wording.exact(values[0]) if any(values) else None
        return f"{values[0]:,} to {values[-1]:,}, by layer"

    def tokens(count: int | None) -> str | None:
        return wording.counted(count, "token") if count else None

    vocabulary = checkpoint.values.get("tokenizer.ggml.tokens")
    heads, shared_heads = listed("attention.head_count"), listed("attention.head_count_kv")
    encoder_layers = listed("encoder_layers")
    decoder_layers = settings.config.get("decoder_layers", listed("block_count"))
    window = (
        None if settings.config.get("use_sliding_window") is False else settings.number("attention.sliding_window")
    )
    return facts(
        {
            "layers": f"{encoder_layers} encoder, {decoder_layers} decoder"
            if encoder_layers
            else listed("block_count"),
            "width": listed("embedding_length"),
            "feed_forward_width": listed("feed_forward_length"),
            "heads": heads,
            "kv_heads": shared_heads if shared_heads != heads else None,
            "head_size": listed("attention.key_length_mla") or listed("attention.key_length"),
            "latent_attention_rank": listed("attention.kv_lora_rank"),
            "context": tokens(settings.number("context_length")),
            "sliding_window": tokens(window),
            "vocabulary": tokens(
                vocabulary.length if isinstance(vocabulary, Array) else settings.number("vocab_size")
            ),
            "rope": ", ".join(_rope(settings)),
            "state_size": listed("ssm.state_size"),
            "experts": ", ".join(_experts(settings)),
            "expert_width": listed("expert_feed_forward_length"),
        }
    )


def _rope(settings: Settings) -> Iterator[str]:
    base, scaling, factor = (settings.get(f"rope.{key}") for key in ("freq_base", "scaling.type", "scaling.factor"))
    if isinstance(base, int | float):
        yield f"base {wording.number(base)}"
    if isinstance(scaling, str) and scaling not in ("none", "default"):
        yield f"{scaling} scaling" + (f" x {wording.number(factor)}" if isinstance(factor, int | float) else "")


def _experts(settings: Settings) -> Iterator[str]:
    for key, phrase in (("count", "routed"), ("used_count", "used for each token"), ("shared_count", "shared")):
        if count := settings.number(f"expert_{key}"):
            yield f"{count:,} {phrase}"


def special_tokens(checkpoint: Checkpoint, settings: Settings) -> list[Token]:
    vocabulary = checkpoint.values.get("tokenizer.ggml.tokens")
    found = []
    for name, gguf_word, config_word in _SPECIAL_TOKENS:
        token_id = checkpoint.values.get(f"tokenizer.ggml.{gguf_word}_token_id")
        if type(token_id) is int:
            text = read_item(vocabulary, token_id) if isinstance(vocabulary, Array) else None
            found.append(Token(name, str(token_id), text))
        else:
            ids = settings.config.get(f"{config_word}_token_id")
            found += _from_configs(name, ids, checkpoint.tokenizer_config, config_word)
    return found


def _from_configs(name: str, ids: Any, tokenizer: Any, word: str) -> list[Token]:
    def content(token: Any) -> str | None:
        text = token.get("content") if isinstance(token, dict) else token
        return text if isinstance(text, str) else None

    texts = as_object(tokenizer.get("added_tokens_decoder"))
    listed = [str(token_id) for token_id in (ids if isinstance(ids, list) else [ids]) if type(token_id) is int][:8]
    by_id = [Token(name, token_id, content(texts.get(token_id))) for token_id in listed]
    # The tokenizer's own choice may not be the config's, so its text is not put beside an id that it may not have.
    text = content(tokenizer.get(f"{word}_token"))
    return by_id if text is None or any(token.text for token in by_id) else [Token(name, "", text)]
