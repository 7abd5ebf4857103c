"""A model's vocabulary, from GGUF metadata or tokenizer.json, and the rules by which llama.cpp uses it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from tensordoc.embedded_json import as_object
from tensordoc.errors import TensordocError
from tensordoc.knowledge.value_types import COUNTS, as_count
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.formats.gguf_values import read_array
from tensordoc.reading.stored import Array

PREFIX = "tokenizer.ggml."
End = Literal["bos", "eos"]
# llama.cpp's defaults, by tokenizer.ggml.model and by tokenizer.ggml.pre. They are in its llama-vocab.cpp.
_DEFAULT_IDS = {"llama": {"bos": 1, "eos": 2}, "gpt2": {"bos": 11, "eos": 11}, "t5": {"eos": 1}}
_ADDED_BY_MODEL = {"llama": "bos", "bert": "bos", "t5": "eos"}
_PRE_TOKENIZERS_THAT_ADD_BOS = (
    *("llama3", "llama-v3", "llama-bpe", "falcon3", "falcon-h1", "midm-2.0"),
    *("lfm2", "tekken", "pixtral", "chameleon"),
)
_SPECIAL_TYPES = (2, 3, 4)  # unknown, control and user-defined


class TokenList(NamedTuple):
    texts: dict[int, str]  # by id
    special: set[str]  # the tokens that are found in a text before the rest of it is split
    is_complete: bool  # False where only the added tokens are known
    adds_start: bool  # to any text that it is given
    problem: str = ""  # why tokenizer.json could not be read
    model: Mapping[str, Any] = {}  # the part of tokenizer.json that has the vocabulary and the merges


def vocabulary_of(checkpoint: Checkpoint) -> TokenList:
    """This reads every token, so only an option that needs them calls it."""
    tokens = items_of(checkpoint, "tokens", "STRING")
    if not tokens:
        return _from_json(checkpoint)
    types = items_of(checkpoint, "token_type", "INT32")
    special = {text for text, token_type in zip(tokens, types, strict=False) if token_type in _SPECIAL_TYPES}
    return TokenList(
        dict(enumerate(tokens)), special, is_complete=True, adds_start=llama_cpp_adds(checkpoint, "bos")
    )


def items_of(checkpoint: Checkpoint, key: str, item_type: str) -> list[Any]:
    array = checkpoint.values.get(PREFIX + key)
    return read_array(array) if isinstance(array, Array) and array.item_types[0].endswith(item_type) else []


def _from_json(checkpoint: Checkpoint) -> TokenList:
    try:
        document = checkpoint.read_tokenizer() if checkpoint.read_tokenizer else {}
    except TensordocError as error:
        return TokenList({}, set(), is_complete=False, adds_start=False, problem=str(error))
    listed = document.get("added_tokens")
    added = [(as_object(token).get("id"), token) for token in listed] if isinstance(listed, list) else []
    added += as_object(checkpoint.tokenizer_config.get("added_tokens_decoder")).items()
    special = _by_id([(token_id, as_object(token).get("content")) for token_id, token in added])
    # A Unigram model's vocabulary is a list, and any of its tokens may be found whole, so it is left unknown.
    pieces = as_object(as_object(document.get("model")).get("vocab"))
    ordinary = _by_id([(token_id, text) for text, token_id in pieces.items()])
    adds_start = _puts_token_first(document.get("post_processor"))
    if not document:
        adds_start = checkpoint.tokenizer_config.get("add_bos_token") is True
    return TokenList(
        ordinary | special,
        set(special.values()),
        is_complete=bool(ordinary),
        adds_start=adds_start,
        model=as_object(document.get("model")),
    )


def _puts_token_first(post_processor: Any) -> bool:
    steps = as_object(post_processor).get("processors")
    layouts = [as_object(step).get("single") for step in (steps if isinstance(steps, list) else [post_processor])]
    return any(isinstance(layout, list) and layout and "SpecialToken" in as_object(layout[0]) for layout in layouts)


def _by_id(tokens: list[tuple[Any, Any]]) -> dict[int, str]:
    numbered = ((as_count(token_id), text) for token_id, text in tokens)
    return {token_id: text for token_id, text in numbered if token_id is not None and isinstance(text, str)}


def declared_stop_ids(checkpoint: Checkpoint) -> list[int]:
    """Returns the stop ids of generation_config.json, or else those of config.json."""
    configs = (checkpoint.generation_config, checkpoint.config, as_object(checkpoint.config.get("text_config")))
    return next(filter(None, (COUNTS.read(config.get("eos_token_id")) for config in configs)), [])


def gguf_token_id(checkpoint: Checkpoint, word: str) -> int | None:
    """`word` names a token, such as "eos".

    llama.cpp has a default for an id that is absent or past the vocabulary.
    """
    declared, tokens = checkpoint.values.get(f"{PREFIX}{word}_token_id"), checkpoint.values.get(f"{PREFIX}tokens")
    if type(declared) is int and isinstance(tokens, Array) and 0 <= declared < tokens.length:
        return declared
    return _DEFAULT_IDS.get(checkpoint.text(f"{PREFIX}model"), {}).get(word)


def llama_cpp_adds(checkpoint: Checkpoint, end: End) -> bool:
    """Tells whether llama.cpp puts the start token before every prompt, or the end token after it."""
    model, pre_tokenizer = checkpoint.text(f"{PREFIX}model"), checkpoint.text(f"{PREFIX}pre")
    if end == "bos" and model == "gemma4":  # whatever the file says
        return True
    declared = checkpoint.values.get(f"{PREFIX}add_{end}_token")
    if isinstance(declared, bool):
        return declared
    if model == "gpt2":
        return end == "bos" and pre_tokenizer in _PRE_TOKENIZERS_THAT_ADD_BOS
    return _ADDED_BY_MODEL.get(model) == end
