"""The tokens that end generation, and those that a tokenizer keeps whole."""

from tensordoc.analysis.metadata.tokenizer import PREFIX, TokenList, declared_stop_ids, gguf_token_id
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.prompt.tokens import token_variables

# llama.cpp stops at these by their text, whatever the metadata says. They are in its llama-vocab.cpp.
_BY_TEXT = {
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<|end|>", "<|endoftext|>"),
    *("<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>", "<eos>", "</s>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~["),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",  # DeepSeek's
}
# This gives GGUF's word for each token that stops it by its id, and the texts that it looks for without an id.
_BY_ID = {
    "eos": (),
    "eot": (),
    "eom": (),
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>", "<|plamo:file_separator|>"),
}
# Each row has a token that is no stop where these others are. gpt-oss ends its reasoning with <|end|>, and goes on.
_EXCEPTIONS = (
    ("<|end|>", {"<|return|>", "<|call|>"}),
    ("<|end|>", {"<|calls|>", "<|flush|>"}),
    ("</s>", {"<|tool_response>"}),
    ("</s>", {"<|plamo:eos|>"}),
)


def is_for_llama_cpp(checkpoint: Checkpoint) -> bool:
    return f"{PREFIX}tokens" in checkpoint.values


def stop_tokens(checkpoint: Checkpoint, vocabulary: TokenList) -> dict[int, str | None]:
    """Maps ids to texts, where known. The stops are llama.cpp's for GGUF, and otherwise those of transformers."""
    if not is_for_llama_cpp(checkpoint):
        return {token_id: vocabulary.texts.get(token_id) for token_id in declared_stop_ids(checkpoint)}
    ids = {word: gguf_token_id(checkpoint, word) for word in _BY_ID}
    texts = _BY_TEXT.union(*(usual for word, usual in _BY_ID.items() if ids[word] is None))
    declared = set(ids.values())
    stops = {token_id: text for token_id, text in vocabulary.texts.items() if text in texts or token_id in declared}
    spared = {text for text, others in _EXCEPTIONS if others <= set(stops.values())}
    return {token_id: text for token_id, text in stops.items() if text not in spared}


def found_whole(checkpoint: Checkpoint, vocabulary: TokenList) -> set[str]:
    """Returns the tokens that are never split.

    llama.cpp corrects some types, and transformers adds the config's tokens.
    """
    if is_for_llama_cpp(checkpoint):
        corrected = {*_BY_TEXT, "<|channel|>", "<|message|>", "<|start|>", "<|constrain|>"}
        return vocabulary.special | corrected.intersection(vocabulary.texts.values())
    named = set(token_variables(checkpoint).values())
    for key in ("additional_special_tokens", "extra_special_tokens"):
        if isinstance(listed := checkpoint.tokenizer_config.get(key), list):
            named.update(token for token in listed if isinstance(token, str))
    return vocabulary.special | named
