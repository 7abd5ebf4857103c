"""Terms in English. This is the last step of naming, and nothing reasons about its result."""

from collections.abc import Iterable
from functools import cache, lru_cache

from tensordoc.knowledge.text_tables import table_lines


@cache
def _wordings() -> dict[str, str]:
    lines = [line.strip() for line in table_lines("terms.txt") if " = " in line]
    return dict(line.split(" = ") for line in lines)


def english(terms: Iterable[str], remark: str = "") -> str:
    return _joined(tuple(terms), remark)


def in_sentence_case(terms: Iterable[str]) -> str:
    """Only the first word and abbreviations keep capitals, as in "Pooled text embedding" and "VAE encoder"."""
    first, *others = english(terms).replace('"', "").split(" ")
    words = [
        "-".join(part.lower() if part[1:].islower() else part for part in word.split("-"))
        for word in (first, *others)
    ]
    text = " ".join(words)
    return text[:1].upper() + text[1:] if first[:1].isupper() else text


def mid_sentence(terms: Iterable[str]) -> str:
    """Only abbreviations keep their capitals, as in "pooled text embedding" and "VAE encoder"."""
    return uncapitalised(in_sentence_case(terms))


def uncapitalised(text: str) -> str:
    """An abbreviation keeps its capitals."""
    return text[0].lower() + text[1:] if text[1:2].islower() else text


@lru_cache(maxsize=4096)  # Every block has the same layers.
def _joined(terms: tuple[str, ...], remark: str) -> str:
    """Words are not repeated where one term ends as the next one begins."""
    text = ""
    for phrase in filter(None, (*map(_wording, terms), remark)):
        if phrase[0].isdigit():
            is_second_number = phrase.isdigit() and text[-1:].isdigit()
            text += f".{phrase}" if is_second_number else f" {phrase}"
        elif not text.endswith(f" {phrase}"):
            last_word = text.rpartition(" ")[2]
            text += " " + phrase.removeprefix(f"{last_word} ")
    return text.strip()


def _wording(term: str) -> str:
    return _wordings().get(term) or " ".join(word[:1].upper() + word[1:] for word in term.split("_"))
