"""What a conversion to GGUF should keep of a tokenizer: its vocabulary, chat templates and special tokens."""

from collections.abc import Iterator, Sequence

from tensordoc import wording
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.tokenizer import TokenList, vocabulary_of
from tensordoc.embedded_json import as_object
from tensordoc.knowledge.value_types import as_count
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.difference.changes import MetadataChange, text_change
from tensordoc.verdicts.difference.vocabularies import TokenDifference, vocabulary_differences
from tensordoc.verdicts.prompt.stops import is_for_llama_cpp, stop_tokens
from tensordoc.verdicts.prompt.tokens import USUAL_TOKENS, token_variables

_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token", "mask_token")
_STAND_INS = {"bos_token": "cls_token", "eos_token": "sep_token"}  # which the converter uses for an encoder


def has_tokenizer(model: Checkpoint) -> bool:
    return is_for_llama_cpp(model) or bool(model.tokenizer_config or model.chat_templates or model.read_tokenizer)


def tokenizer_changes(models: Sequence[Checkpoint], is_redacted: bool) -> list[MetadataChange]:
    """One of the models is for llama.cpp. The keys are transformers' names for things, whichever model is first."""

    def shown(text: str | None) -> str | None:
        return redact_value("", text) if is_redacted and text else text

    templates = list(map(templates_of, models))
    changes = [
        text_change(shown(key) or "", shown(templates[0].get(key)), shown(templates[1].get(key)))
        for key in templates[0] | templates[1]
        if templates[0].get(key) != templates[1].get(key)
    ]
    is_gguf_first = is_for_llama_cpp(models[0])
    original, converted = models[::-1] if is_gguf_first else models
    own, theirs = _within_embedding(original), vocabulary_of(converted)
    differences = (
        *vocabulary_differences(own, theirs, converted),
        *_token_differences(original, converted, own, theirs),
    )
    for key, *sides, remark in differences:
        before, after = map(shown, sides[::-1] if is_gguf_first else sides)
        is_inert = (
            key in _TOKENS and None in sides and not _is_used(key, converted, theirs, is_lost=sides[1] is None)
        )
        changes.append(MetadataChange(key, before, after, shown(remark) or "", is_inert=is_inert))
    return changes


def templates_of(model: Checkpoint) -> dict[str, str]:
    """Returns the chat templates by name. Where two files hold the same name, the first is used."""
    found: dict[str, str] = {}
    for place, text in model.chat_templates.items():
        name = place.partition("chat_template")[2]
        found.setdefault("chat_template" + ("" if name in (".jinja", ".default") else name), text)
    return found


def _within_embedding(model: Checkpoint) -> TokenList:
    """A tokenizer may list tokens that the model has no row for. The converter leaves those out."""
    found, size = (
        vocabulary_of(model),
        as_count(as_object(model.config.get("text_config") or model.config).get("vocab_size")),
    )
    if not size or max(found.texts, default=0) < size:
        return found
    texts = {token_id: text for token_id, text in found.texts.items() if token_id < size}
    return found._replace(texts=texts, special=found.special & set(texts.values()))


def _token_differences(
    original: Checkpoint, converted: Checkpoint, own: TokenList, theirs: TokenList
) -> Iterator[TokenDifference]:
    if remark := _what_special_tokens_lost(own, theirs):
        first, second = (wording.counted(len(vocabulary.special), "token") for vocabulary in (own, theirs))
        yield "special_tokens", first, second, remark
    if original.tokenizer_config:
        yield from _named_tokens(original, converted, own, theirs)


def _named_tokens(
    original: Checkpoint, converted: Checkpoint, own: TokenList, theirs: TokenList
) -> Iterator[TokenDifference]:
    named = token_variables(original)
    named = {key: named[other] for key, other in _STAND_INS.items() if other in named} | named
    ids = {text: token_id for token_id, text in own.texts.items()}
    for key in _TOKENS:
        # The converter takes a token from config.json if the tokenizer names none.
        token_id = ids.get(named[key]) if key in named else _declared_id(original, key)
        text = named.get(key) or own.texts.get(-1 if token_id is None else token_id)
        new_id = converted.values.get(f"tokenizer.ggml.{USUAL_TOKENS[key]}_token_id")
        new_id = new_id if type(new_id) is int else None
        new_text = None if new_id is None else theirs.texts.get(new_id)
        first, second = _token(text, token_id), _token(new_text, new_id)
        if bool(first) != bool(second) or token_id not in (None, new_id) or text not in (None, new_text):
            yield key, first, second, ""

    if own.is_complete and own.adds_start != theirs.adds_start:
        yield "add_bos_token", str(own.adds_start).lower(), str(theirs.adds_start).lower(), ""
    stops, new_stops = stop_tokens(original, own), stop_tokens(converted, theirs)
    if lost := {token_id: text for token_id, text in stops.items() if token_id not in new_stops}:
        yield "stop_tokens", _listed(stops), _listed(new_stops), f"llama.cpp does not stop at {_listed(lost)}"


def _is_used(key: str, converted: Checkpoint, theirs: TokenList, is_lost: bool) -> bool:
    """A token that only one model names changes no result unless llama.cpp puts it in a text, or stops at it."""
    has_every_byte = converted.text("tokenizer.ggml.model") == "gpt2"
    uses = {"eos_token": True, "bos_token": theirs.adds_start, "unk_token": is_lost and not has_every_byte}
    return uses.get(key) or any(key in template for template in converted.chat_templates.values())


def _declared_id(model: Checkpoint, key: str) -> int | None:
    for config in (model.config, as_object(model.config.get("text_config"))):
        token_id = config.get(f"{key}_id")
        if type(token_id) is int and token_id >= 0:
            return token_id
    return None


def _token(text: str | None, token_id: int | None) -> str | None:
    """Shows a token's text and id, as in "<|im_end|> (2)", or whichever of them is known."""
    if not text:
        return None if token_id is None else f"id {token_id}"
    return wording.shorten(text, 40) + ("" if token_id is None else f" ({token_id})")


def _listed(tokens: dict[int, str | None]) -> str:
    return wording.some([_token(text, token_id) or "" for token_id, text in tokens.items()], 5) or "none"


def _what_special_tokens_lost(own: TokenList, theirs: TokenList) -> str:
    replaced: dict[int, str | None] = {}
    ordinary: dict[int, str | None] = {}
    for token_id, text in own.texts.items():
        if text not in own.special:
            continue
        new_text = theirs.texts.get(token_id)
        if new_text not in (text, text.replace("\u2581", " ")):  # The converter spells SentencePiece's spaces out.
            replaced[token_id] = text
        elif new_text not in theirs.special:
            ordinary[token_id] = text
    faults = {"missing from the GGUF file, or at another id": replaced, "ordinary text in the GGUF file": ordinary}
    return "; ".join(f"{fault}: {_listed(tokens)}" for fault, tokens in faults.items() if tokens)
