"""A tokenizer that is incomplete, or does not go with the weights."""

from collections.abc import Iterator

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.value_types import as_count
from tensordoc.model import Finding
from tensordoc.reading.stored import Array

_PREFIX = "tokenizer.ggml."
_LISTS_BY_TOKEN = (f"{_PREFIX}scores", f"{_PREFIX}token_type")
_WITHOUT_MERGES = ("kimi-k2",)  # pre-tokenizers
_NO_TOKEN = 2**32 - 1  # -1, as older converters wrote it
_BPE_MODELS = ("gpt2",)
# A token that stands for a picture or a sound is replaced before the embedding, as Gemma 3's <image_soft_token> is.
_PLACEHOLDERS = ("image", "img", "video", "audio")


def _tokens(analysis: Analysis) -> Array | None:
    """Other programs keep tokenizers in GGUF too, under rules of their own."""
    tokens = analysis.checkpoint.values.get(f"{_PREFIX}tokens")
    return tokens if isinstance(tokens, Array) and analysis.is_regular else None


def wrong_token_count(analysis: Analysis) -> Iterator[Finding]:
    tokens, rows = _tokens(analysis), list(map(analysis.shapes.rows, analysis.shapes.embeddings))
    if tokens and rows and analysis.shapes.main and tokens.length not in rows:
        yield Finding(
            "token_count_mismatch",
            f"The token list has {wording.counted(tokens.length, 'token')}, and the embedding has "
            f"{wording.counted(rows[0], 'row')}. llama.cpp refuses the file with a wrong shape. Convert it again "
            "with the model's own tokenizer, and resize the embedding first if tokens were added.",
        )
    for key in _LISTS_BY_TOKEN:
        values = analysis.checkpoint.values.get(key)
        if tokens and isinstance(values, Array) and values.length < tokens.length:
            yield Finding(
                "token_count_mismatch",
                f"The token list has {wording.counted(tokens.length, 'token')}, and {key} has only "
                f"{wording.counted(values.length, 'item')}. llama.cpp refuses the file. Convert it again.",
            )


def incomplete_bpe(analysis: Analysis) -> Iterator[Finding]:
    checkpoint, tokens = analysis.checkpoint, _tokens(analysis)
    if not tokens or checkpoint.text(f"{_PREFIX}model") not in _BPE_MODELS:
        return
    pre_tokenizer, merges = checkpoint.text(f"{_PREFIX}pre"), checkpoint.values.get(f"{_PREFIX}merges")
    opening = f"The BPE tokenizer has {wording.counted(tokens.length, 'token')} but no"
    if not (isinstance(merges, Array) and merges.length) and pre_tokenizer not in _WITHOUT_MERGES:
        effect = "refuses the file" if merges is None else "cannot join letters into tokens"
        yield Finding(
            "no_merges",
            f"{opening} merges, so llama.cpp {effect}. Convert it again with a current converter, from a folder "
            "that holds tokenizer.json.",
        )
    if not pre_tokenizer:
        yield Finding(
            "no_pre_tokenizer",
            f"{opening} pre-tokenizer, so llama.cpp splits text by a default rule and warns of degraded quality. "
            f"Convert it again with a current converter, or set {_PREFIX}pre.",
        )


def special_tokens_outside(analysis: Analysis) -> Iterator[Finding]:
    yield from _in_config(analysis) if analysis.settings.from_config else _in_metadata(analysis)


def _in_metadata(analysis: Analysis) -> Iterator[Finding]:
    tokens = _tokens(analysis)
    if not tokens:
        return
    outside = [
        f"{wording.shorten(key, 100)} is {value:,}"
        for key, value in analysis.checkpoint.values.items()
        if key.startswith(_PREFIX) and key.endswith("_token_id")
        if type(value) is int and value >= tokens.length and value != _NO_TOKEN
    ]
    if outside:
        effect = "llama.cpp uses a default in its place, so text may start or stop wrongly"
        yield _outside(wording.some(outside), tokens.length, effect)


def _in_config(analysis: Analysis) -> Iterator[Finding]:
    """Only padding counts. generation_config.json overrides the other ids, and sound models leave them stale."""
    padding = as_count(analysis.settings.config.get("pad_token_id"))
    if not (padding and analysis.is_regular and analysis.design.is_decoder and analysis.shapes.embeddings):
        return
    size = max(
        *map(analysis.shapes.rows, analysis.shapes.embeddings), analysis.settings.declared("vocab_size") or 0
    )
    if padding >= size:
        effect = "The embedding has no row for it, so loading or padding fails"
        yield _outside(f"config.json's pad_token_id is {padding:,}", size, effect)


def _outside(what: str, size: int, effect: str) -> Finding:
    return Finding(
        "special_token_outside",
        f"A special token lies past the vocabulary of {size:,}, whose ids start at 0: {what}. {effect}. "
        "Set the id that the model's tokenizer gives that token.",
    )


def added_tokens_outside(analysis: Analysis) -> Iterator[Finding]:
    checkpoint, embeddings = analysis.checkpoint, analysis.shapes.embeddings
    if not embeddings or checkpoint.partial or analysis.is_draft:
        return
    rows = max(map(analysis.shapes.rows, embeddings))
    if rows < (analysis.settings.declared("vocab_size") or 0):
        return  # The embedding does not hold the whole vocabulary, which is another matter.
    outside = []
    added = checkpoint.added_tokens_decoder or as_object(checkpoint.tokenizer_config.get("added_tokens_decoder"))
    for key, token in added.items():
        token_id, text = as_count(key) or 0, str(as_object(token).get("content"))
        if token_id >= rows and not any(word in text.lower() for word in _PLACEHOLDERS):
            outside.append(f"{wording.shorten(text, 40)} is {token_id:,}")
    if outside:
        yield Finding(
            "added_token_outside",
            f"The tokenizer has {wording.counted(len(outside), 'added token')} past the embedding's {rows:,} rows, "
            f"whose ids start at 0: {wording.some(outside)}. Text that holds one fails with an index error. Call "
            "resize_token_embeddings and save the model again, or use the tokenizer that it was trained with.",
        )
