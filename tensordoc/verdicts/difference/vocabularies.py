"""The tokens and merges of a tokenizer.json against those of its conversion to GGUF."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from tensordoc import wording
from tensordoc.analysis.metadata.tokenizer import PREFIX, TokenList, items_of
from tensordoc.reading.checkpoint import Checkpoint

TokenDifference = tuple[str, str | None, str | None, str]  # a key, the original's value, the GGUF file's, a remark
_SPACE, _SPACE_IN_A_MERGE = "\u2581", chr(ord(" ") + 256)
_UNUSED = 5  # the type of a token that only pads the vocabulary
_WITH_MERGES = ("gpt2", "gemma4")


def vocabulary_differences(own: TokenList, theirs: TokenList, converted: Checkpoint) -> Iterator[TokenDifference]:
    """Whether the special tokens are there, and are still special, is compared elsewhere."""
    if own.problem:
        yield "tokenizer.json", "unreadable", "not compared", ""
    texts, kind = _texts(own), converted.text(f"{PREFIX}model")
    if not own.model:
        return
    is_word_piece = (
        own.model.get("type", "WordPiece" if "max_input_chars_per_word" in own.model else "") == "WordPiece"
    )
    if is_word_piece != (kind == "bert"):
        yield f"{PREFIX}model", str(own.model.get("type")), kind, ""
        return
    types = items_of(converted, "token_type", "INT32")
    padding = {token_id for token_id, token_type in enumerate(types) if token_type == _UNUSED}
    wrong = [
        token_id
        for token_id in sorted(texts.keys() | theirs.texts.keys() - padding)
        if texts.get(token_id) != theirs.texts.get(token_id)
        and not _is_kept(texts.get(token_id), theirs.texts.get(token_id), own.special, is_word_piece)
    ]
    if wrong:
        sizes = (wording.counted(len(each), "token") for each in (texts, theirs.texts))
        yield f"{PREFIX}tokens", next(sizes), next(sizes), _first(wrong, "token", texts, theirs.texts)
    if kind in _WITH_MERGES:
        merges = dict(enumerate(map(_as_text, own.model.get("merges") or ())))
        kept = dict(enumerate(items_of(converted, "merges", "STRING")))
        if wrong := [
            rank for rank, both in enumerate(zip_longest(merges.values(), kept.values())) if both[0] != both[1]
        ]:
            sizes = (wording.counted(len(each), "merge") for each in (merges, kept))
            yield f"{PREFIX}merges", next(sizes), next(sizes), _first(wrong, "merge", merges, kept)


def _texts(own: TokenList) -> dict[int, str]:
    """A Unigram model lists its tokens in order, each with its score."""
    listed = own.model.get("vocab")
    pieces = enumerate(listed) if isinstance(listed, list) else ()
    return {number: str(each[0]) for number, each in pieces if isinstance(each, list) and each} | own.texts


def _is_kept(text: str | None, found: str | None, special: set[str], is_word_piece: bool) -> bool:
    """In GGUF, WordPiece marks the start of a word, and no longer its later pieces."""
    if text is None:
        return (found or "").startswith("[PAD")
    if is_word_piece and found == (text[2:] if text.startswith("##") else _SPACE + text):
        return True
    # transformers gives Gemma a token for the tab, in place of that for its byte.
    return text in special or (text, found) == ("\t", "<0x09>")


def _as_text(merge: Any) -> str:
    if isinstance(merge, list):
        return " ".join(str(part).replace(" ", _SPACE_IN_A_MERGE) for part in merge)
    return str(merge)


def _first(places: list[int], noun: str, own: Mapping[int, str], theirs: Mapping[int, str]) -> str:
    first, second = (
        wording.shorten(repr(each[places[0]]), 40) if places[0] in each else "nothing" for each in (own, theirs)
    )
    count = wording.counted(len(places), noun)
    return f"{count} changed, the first at {places[0]:,}: {first} became {second}"
