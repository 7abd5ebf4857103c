"""Where a chat template and its tokenizer disagree."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tensordoc import wording
from tensordoc.analysis.metadata.tokenizer import PREFIX, TokenList, llama_cpp_adds
from tensordoc.model import Finding
from tensordoc.reading.checkpoint import Checkpoint
from tensordoc.verdicts.prompt.sample import ANSWER, QUESTION
from tensordoc.verdicts.prompt.stops import found_whole, is_for_llama_cpp

# This matches <|im_end|>, DeepSeek's form of it, Gemma's <|turn>, <turn|> and <end_of_turn>, </s> and [INST].
_MARKER = r"<[|\uff5c][^<>\s]{1,40}>|<\w{1,40}\|>|<(?:start|end)_of_\w{1,40}>|</?s>|\[/?INST\]"
# These are markers that a model may have been trained with as plain text, as Zephyr was with <|user|>.
_ROLES = "system|user|human|prompt|prompter|assistant|model|bot|answer"
_OFTEN_PLAIN = rf"(?i)<\|(?:begin_)?(?:{_ROLES})\|>|<\|end\|>|\[/?INST\]"


class Sample(NamedTuple):
    text: str
    finished: str  # the same conversation, ending with the assistant's answer
    start_token: str


def marker_faults(checkpoint: Checkpoint, vocabulary: TokenList, text: str) -> Iterator[Finding]:
    if vocabulary.problem:
        yield Finding("prompt_caveat", f"tokenizer.json was not used to check the template: {vocabulary.problem}")
    if not vocabulary.is_complete:
        return
    whole, known = found_whole(checkpoint, vocabulary), set(vocabulary.texts.values())
    # A marker may be only a part of its token, as in a token that ends with a line break.
    split = [each for each in dict.fromkeys(re.findall(_MARKER, text)) if not any(each in token for token in whole)]
    absent = [marker for marker in split if marker not in known]
    if ordinary := [marker for marker in split if marker in known]:
        remedy = (
            f"Convert it again, or set the type to 3 (control) in {PREFIX}token_type."
            if is_for_llama_cpp(checkpoint)
            else "Add each to the tokenizer as a special token, and save it again."
        )
        yield Finding(
            "marker_not_special",
            f"The chat template writes {wording.some(ordinary)}, which the vocabulary holds as ordinary text, so "
            f"the model is given pieces in place of one token. {remedy}",
        )
    opening = f"The chat template writes {wording.some(absent)}, which the vocabulary lacks"
    remedy = "the template and the tokenizer that the model was trained with."
    if not all(re.fullmatch(_OFTEN_PLAIN, marker) for marker in absent):
        yield Finding("marker_missing", f"{opening}, so the model is given pieces of plain text. Use {remedy}")
    elif absent:
        yield Finding(
            "prompt_plain_markers",
            f"{opening}. Some models were trained that way, such as Zephyr and Llama 2. If not, use {remedy}",
        )


def endless_turn(
    checkpoint: Checkpoint, vocabulary: TokenList, stops: dict[int, str | None], sample: Sample
) -> Iterator[Finding]:
    """Any stop before the next question will do, as GLM's <|user|> does. gpt-oss has one only in its last turn."""
    between, question, _ = sample.text.partition(ANSWER)[2].partition(QUESTION)
    ending = between + sample.finished.partition(ANSWER)[2]
    if not question or not stops or any(text and text in ending for text in stops.values()):
        return
    markers = {*vocabulary.special, *re.findall(_MARKER, between)}
    closers = [
        (len(text), text, token_id)
        for token_id, text in vocabulary.texts.items()
        if text in markers and text.strip() and between.lstrip().startswith(text)
    ]
    if not closers:
        return
    _, text, token_id = max(closers)
    remedy = (
        f"set {PREFIX}eos_token_id to {token_id}"
        if is_for_llama_cpp(checkpoint)
        else f"add {token_id} to eos_token_id in generation_config.json"
    )
    yield Finding(
        "prompt_no_stop",
        f"The assistant's turn ends in {wording.shorten(text, 40)}, which does not stop generation, so the model "
        f"may go on to write the user's next turn. Base models often ship like this. For chat, {remedy}.",
    )


def doubled_start(checkpoint: Checkpoint, sample: Sample) -> Iterator[Finding]:
    """Before llama.cpp adds its start token, it takes off one that the template wrote at the very start."""
    start = sample.start_token
    if not start.strip():
        return
    is_added = is_for_llama_cpp(checkpoint) and llama_cpp_adds(checkpoint, "bos")
    text = start + sample.text.removeprefix(start) if is_added else sample.text
    if re.match(rf"(?:\s*{re.escape(start)}){{2}}", text):
        yield Finding(
            "start_token_doubled",
            f"The prompt would begin with the start token {wording.shorten(start, 40)} twice, which can make "
            "answers worse. Have the chat template write it only once, with nothing before it.",
        )
