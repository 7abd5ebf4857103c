"""Turning a piece of a tensor name into terms, by the table in vocabulary.txt."""

import os
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

_SEPARATORS = re.compile(r"[._/\s]+")
_JOINTS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9]+$)")
_LONGEST_PHRASE = 7

Terms = tuple[str, ...]  # ids, with the numbers between them: ("feed_forward", "expert", "3", "up_projection")


class _Section(NamedTuple):
    conditions: list[str]
    phrases: dict[str, Terms]

    def applies(self, context: set[str]) -> bool:
        return all(
            condition[1:] not in context if condition[0] == "-" else not context.isdisjoint(condition.split("|"))
            for condition in self.conditions
        )


@cache
def _sections() -> list[_Section]:
    sections: list[_Section] = []
    with open(os.path.join(os.path.dirname(__file__), "vocabulary.txt"), encoding="utf-8") as table:
        for line in table:
            if line.startswith("["):
                sections.append(_Section(line.strip("[]\n").split(), {}))
            elif "=" in line and not line.startswith("#"):
                phrases, _, meaning = line.partition(" =")
                sections[-1].phrases.update(dict.fromkeys(phrases.split(", "), tuple(meaning.split())))
    return sections


def words_in(names: Iterable[str]) -> set[str]:
    return set(_SEPARATORS.split(" ".join(names).lower()))


class Vocabulary:
    """The phrases that hold in one context."""

    def __init__(self, context: set[str]) -> None:
        self._phrases = _merged(tuple(n for n, section in enumerate(_sections()) if section.applies(context)))

    def read(self, name: str) -> Terms:
        spelled = [piece for word in _SEPARATORS.split(name) for piece in _JOINTS.split(word) if piece]
        words = ["^", *(word.lower() for word in spelled), "$"]
        said: list[Terms] = []
        position = 0
        while position < len(words):
            for end in range(min(position + _LONGEST_PHRASE, len(words)), position, -1):
                meaning = self._phrases.get(" ".join(words[position:end]))
                if meaning is not None:
                    break
            else:
                end, word = position + 1, spelled[position - 1] if 0 < position <= len(spelled) else ""
                meaning = (word if word[1:] != word[1:].lower() else word.lower(),) if word else ()
            if words[position] == "experts" and words[end].isdigit():
                meaning = ("expert",)
            said.append(meaning)
            position = end
        return join(said)


@cache
def _merged(section_numbers: tuple[int, ...]) -> dict[str, Terms]:
    return {phrase: meaning for n in section_numbers for phrase, meaning in _sections()[n].phrases.items()}


def join(phrases: Iterable[Terms]) -> Terms:
    """Phrases in a row, without the stutter where one ends as the next begins."""
    terms: Terms = ()
    for phrase in filter(None, phrases):
        if phrase[0][0].isdigit():
            terms += phrase
        elif terms[-len(phrase) :] != phrase:
            terms += phrase[1:] if terms[-1:] == phrase[:1] else phrase
    return terms
