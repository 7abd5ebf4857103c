"""Turning a piece of a tensor name into terms, by the table in vocabulary.txt."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from tensordoc.knowledge.areas import AREAS, scope_after
from tensordoc.knowledge.text_tables import table_lines

Terms = tuple[str, ...]  # ids, with the numbers between them: ("feed_forward", "expert", "3", "up_projection")
Phrases = dict[str, tuple[str, Terms]]  # by its words alone, a phrase as it is written and what it means

_SEPARATORS = re.compile(r"[._/\s-]+")
_CAPITALS = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_TRAILING_NUMBER = re.compile(r"([A-Za-z]+)([0-9]+(?:x[0-9]+|[a-dD])?)")
_LONGEST_PHRASE = 7  # words


class Word(NamedTuple):
    spelling: str
    follows_dot: bool


class PhraseMatch(NamedTuple):
    phrase: str  # as it is written; "" for a word that is in no phrase
    terms: Terms
    words: int


class PhraseSection(NamedTuple):
    conditions: list[str]
    scope: str  # the area of its `under:` condition
    lines: list[str]

    def applies(self, context: set[str]) -> bool:
        return all(
            condition[1:] not in context if condition[0] == "-" else not context.isdisjoint(condition.split("|"))
            for condition in self.conditions
        )


@cache
def sections() -> list[PhraseSection]:
    found: list[PhraseSection] = []
    for line in table_lines("vocabulary.txt"):
        if line.startswith("["):
            conditions = line.strip("[]\n").split()
            scope = conditions.pop(0).removeprefix("under:") if line.startswith("[under:") else ""
            found.append(PhraseSection(conditions=conditions, scope=scope, lines=[]))
        elif "=" in line and not line.startswith("#"):
            found[-1].lines.append(line)
    return found


@cache
def _phrases(section_number: int) -> Phrases:
    phrases: Phrases = {}
    for line in sections()[section_number].lines:
        written, _, meaning = line.partition(" =")
        terms = tuple(meaning.split())
        for phrase in written.split(", "):
            phrases[phrase.replace(".", " ")] = phrase, terms
    return phrases


@cache
def _merged(section_numbers: tuple[int, ...]) -> Phrases:
    merged: Phrases = {}
    for number in section_numbers:
        merged |= _phrases(number)
    return merged


def words_in(names: Iterable[str]) -> set[str]:
    return set(_SEPARATORS.split(" ".join(names).lower()))


def words_of(name: str) -> list[Word]:
    words = []
    for position, segment in enumerate(name.strip("./").replace("/", ".").split(".")):
        pieces: list[str] = []
        for word in filter(None, _SEPARATORS.split(_CAPITALS.sub("_", segment))):
            numbered = _TRAILING_NUMBER.fullmatch(word)
            pieces += numbered.groups() if numbered else [word]
        words += [Word(piece, follows_dot=position > 0 and place == 0) for place, piece in enumerate(pieces)]
    return words


class Vocabulary:
    """A vocabulary has the phrases that hold in one context."""

    def __init__(self, context: set[str]) -> None:
        self._applying = [number for number, section in enumerate(sections()) if section.applies(context)]
        self._by_scope: dict[str, Phrases] = {}
        self._known: dict[tuple[str, str], Terms] = {}

    def _phrases_under(self, scope: str) -> Phrases:
        if scope not in self._by_scope:
            general = [number for number in self._applying if not sections()[number].scope]
            own = [number for number in self._applying if scope and sections()[number].scope == scope]
            self._by_scope[scope] = _merged((*general, *own))
        return self._by_scope[scope]

    def read(self, name: str, scope: str = "") -> Terms:
        """`scope` is the area that the name begins in."""
        if (name, scope) not in self._known:
            self._known[name, scope] = tidy(term for match in self.matches(name, scope) for term in match.terms)
        return self._known[name, scope]

    def read_literally(self, name: str) -> Terms:
        """Reads the name word by word, and leaves no word out."""
        meanings = ((self._phrases_under("").get(word.spelling.lower()), word) for word in words_of(name))
        return tuple(term for found, word in meanings for term in (found and found[1]) or _as_term(word.spelling))

    def matches(self, name: str, scope: str = "") -> list[PhraseMatch]:
        words = [Word("^", False), *words_of(name), Word("$", False)]
        found = []
        phrases, position = self._phrases_under(scope), 0
        has_entered = bool(scope)
        while position < len(words):
            ahead = words[position : position + _LONGEST_PHRASE]
            match = _longest_phrase(phrases, ahead)
            if has_entered and position:
                at_entry = _longest_phrase(
                    phrases, [Word(">", False), ahead[0]._replace(follows_dot=False), *ahead[1:]]
                )
                if at_entry.words > match.words:
                    match = at_entry._replace(words=at_entry.words - 1)
            found.append(match)
            position += match.words
            for term in match.terms:
                has_entered = term in AREAS or (has_entered and term.isdigit())
                scope = scope_after(term, scope)
            phrases = self._phrases_under(scope)
        return found


def _longest_phrase(phrases: Phrases, words: list[Word]) -> PhraseMatch:
    lowered = [word.spelling.lower() for word in words]
    for length in range(len(words), 0, -1):
        if found := phrases.get(" ".join(lowered[:length])):
            written, terms = found
            joints = [mark for mark in written if mark in " ."]
            if all(joint == "." or not word.follows_dot for joint, word in zip(joints, words[1:], strict=False)):
                return PhraseMatch(phrase=written, terms=terms, words=length)
    return PhraseMatch(phrase="", terms=() if lowered[0] in ("^", "$") else _as_term(words[0].spelling), words=1)


def _as_term(word: str) -> Terms:
    has_inner_capitals = word[1:] != word[1:].lower()
    return (word if has_inner_capitals else word.lower(),)


def tidy(terms: Iterable[str]) -> Terms:
    """Drops repeats: `attention.attention.query` enters attention once, and `conv1.conv` is one convolution."""
    kept: list[str] = []
    unnumbered = 0  # where the terms since the last number start
    for term in terms:
        if term.isdigit():
            if kept[-1:] == ["experts"]:
                kept[-1] = "expert"
            unnumbered = len(kept) + 1
        elif _adds_nothing(term, kept[unnumbered:]):
            continue
        else:
            kept[unnumbered:] = [earlier for earlier in kept[unnumbered:] if not _is_covered(earlier, term)]
        kept.append(term)
    if len(kept) > 2 and kept[-2].isdigit() and kept[-1] == kept[-3]:
        kept.pop()
    return tuple(kept)


def _adds_nothing(term: str, earlier: list[str]) -> bool:
    """`cross_attention.attention.self` says what it is at once, and so does `position_embedding.embedding`."""
    if term in ("attention", "self_attention"):
        return "cross_attention" in earlier or "self_attention" in earlier
    return bool(earlier) and earlier[-1] in AREAS and earlier[-1].endswith(f"_{term}")


def _is_covered(earlier: str, later: str) -> bool:
    """Tells whether the later term says all that the earlier one does."""
    return later == earlier or (earlier in ("embedding", "attention") and AREAS.get(later, "").endswith(earlier))
