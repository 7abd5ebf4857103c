"""Every line of the vocabulary can fire, and every term of terms.txt is in use."""

import re
from typing import get_args

import pytest

from tensordoc.analysis.blocks.block import AttentionDesign
from tensordoc.analysis.structure import english
from tensordoc.analysis.structure.suffixes import split_suffix, suffix_table
from tensordoc.analysis.structure.vocabulary import PhraseSection, Vocabulary, sections

OPENERS = {
    "attention": "attn",
    "feed_forward": "mlp",
    "recurrent": "linear_attn",
    "embedding": "emb",
    "norm": "norm",
}


def contexts(section):
    """Each way of meeting its conditions."""
    found = [set(), {"attn"}]  # Some phrases mean something else in a block with no attention.
    for condition in section.conditions:
        if not condition.startswith("-"):
            found = [context | {word} for context in found for word in condition.split("|")]
    return found


def fires(phrase, terms, section):
    """On the shortest name that holds it, after the word that enters the section's area."""
    body = re.sub(r"^[\^>] | \$$", "", phrase).replace(" ", "_")
    opening = "" if phrase.startswith("^") else OPENERS.get(section.scope, section.scope or "zork") + "."
    for context in contexts(section):
        for ending in (".weight", ".zork.weight"):
            module, _ = split_suffix(opening + body + ending, suffix_table([]))
            if any((match.phrase, match.terms) == (phrase, terms) for match in Vocabulary(context).matches(module)):
                return True
    return False


def dead_phrases():
    return [
        phrase
        for section in sections()
        for line in section.lines
        for phrase in line.partition(" =")[0].split(", ")
        if not fires(phrase, tuple(line.partition(" =")[2].split()), section)
    ]


def test_every_phrase_can_fire():
    assert dead_phrases() == []


@pytest.mark.parametrize(
    "line",
    [
        "conv1d = convolution",  # Names are cut before their digits.
        "Proj = projection",  # They are in lower case.
        "a b c d e f g h = long",
    ],
)
def test_a_phrase_that_cannot_fire_is_found(line):
    phrase, _, terms = line.partition(" = ")
    assert not fires(phrase, (terms,), PhraseSection([], "", [line]))


def test_a_phrase_crosses_a_dot_only_where_it_is_written_with_one():
    read = Vocabulary(set()).read
    assert (read("cls_token"), read("cls.token")) == (("class_token",), ("classifier", "token"))
    assert read("intermediate.dense") == read("intermediate_dense") == ("feed_forward", "up_projection")


def test_no_wording_is_left_for_a_term_that_is_gone():
    meanings = {
        term for section in sections() for line in section.lines for term in line.partition(" =")[2].split()
    }
    meanings |= set(get_args(AttentionDesign))
    assert [term for term in english._wordings() if "_" in term and term not in meanings] == []
