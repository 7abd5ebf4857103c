"""A language model as a draft for speculative decoding, by the rules in llama.cpp's speculative.cpp."""

from tensordoc import wording
from tensordoc.analysis.analysis import Analysis
from tensordoc.analysis.metadata.redaction import redact_value
from tensordoc.analysis.metadata.tokenizer import PREFIX, End, gguf_token_id, llama_cpp_adds, vocabulary_of
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.reading.stored import Array
from tensordoc.verdicts.fit.result import Fit, plain_fit

_MOST_SIZE_DIFFERENCE = 128  # tokens
_FIRST_COMPARED_ID = 5
_ENDS: dict[End, str] = {"bos": "start", "eos": "end"}
_TYPES = {"llama": "SentencePiece", "gpt2": "BPE", "gemma4": "BPE", "bert": "WordPiece", "t5": "Unigram"}


def fit_of_draft(draft: Analysis, base: Analysis) -> Fit:
    if draft.shapes.is_draft or (draft.purpose and draft.purpose.kind == "draft model"):
        return plain_fit("unknown", "it reads its model's hidden states, so vocabularies do not settle it")
    if not base.design.is_decoder:
        return plain_fit("unknown", "it could only be a draft, and this model is not known to generate text")
    own, other = draft.checkpoint, base.checkpoint
    are_gguf = bool(_type_of(own) and _type_of(other))
    if reason := (are_gguf and _other_settings(own, other)) or _other_size(draft, base):
        return plain_fit("no", f"as a draft, {reason}")

    vocabularies = vocabulary_of(own), vocabulary_of(other)
    if not all(vocabulary.is_complete for vocabulary in vocabularies):
        return plain_fit("unknown", "a draft must have this model's tokens, and the two lists cannot both be read")
    if reason := _other_token(*(vocabulary.texts for vocabulary in vocabularies)):
        # The converter respells some tokens, such as those made of spaces.
        return plain_fit("no" if own.format == other.format else "unknown", f"as a draft, {reason}")
    remarks = ["Whether it saves time depends on how often the two models agree."]
    if not are_gguf:
        remarks.append("Only the tokens were compared. llama.cpp needs both in GGUF, with the same start token.")
    if (draft.totals.parameters or 0) >= (base.totals.parameters or 0) > 0:
        remarks.append("It is no smaller than this model. A draft is usually much smaller.")
    return plain_fit("fits", "as a draft for speculative decoding, it has this model's vocabulary", remarks)


def _type_of(checkpoint: Checkpoint) -> str:
    declared = checkpoint.text(f"{PREFIX}model")
    return _TYPES.get(declared, wording.shorten(declared, 40))


def _other_settings(draft: Checkpoint, base: Checkpoint) -> str | None:
    if _type_of(draft) != _type_of(base):
        return f"its tokenizer is {_type_of(draft)}, and this model's is {_type_of(base)}"
    for end, name in _ENDS.items():
        own, other = (
            f"{name} token {gguf_token_id(model, end)}" if llama_cpp_adds(model, end) else f"no {name} token"
            for model in (draft, base)
        )
        if own != other:
            return f"it adds {own} to a prompt, and this model adds {other}"
    return None


def _size(model: Analysis) -> int | None:
    """The converter pads a list of tokens to the rows of the embedding."""
    tokens = model.checkpoint.values.get(f"{PREFIX}tokens")
    return tokens.length if isinstance(tokens, Array) else model.design.main.hyperparameters.vocabulary


def _other_size(draft: Analysis, base: Analysis) -> str | None:
    own, other = _size(draft), _size(base)
    if own and other and abs(own - other) > _MOST_SIZE_DIFFERENCE:
        return f"it has {own:,} tokens and this model has {other:,}; they may differ by {_MOST_SIZE_DIFFERENCE}"
    return None


def _other_token(draft: dict[int, str], base: dict[int, str]) -> str | None:
    for token_id in sorted(draft.keys() & base.keys()):
        if token_id >= _FIRST_COMPARED_ID and draft[token_id] != base[token_id]:
            own, other = (wording.shorten(redact_value("eos_token", side[token_id]), 40) for side in (draft, base))
            return f"its token {token_id:,} is {own!r}, and this model's is {other!r}"
    return None
