"""Roles, counts and facts over many architectures, and that every output says the same of each."""

import re

import pytest

import tensordoc

from helpers.zoo import ZOO

each_model = pytest.mark.parametrize("name", ZOO)


@each_model
def test_roles_counts_and_facts(tmp_path, name):
    specimen = ZOO[name]
    document = tensordoc.describe(specimen.write(tmp_path)).to_dict()
    parameters = {name: role for name, role in specimen.roles.items() if role != "buffer"}
    assert {name: document["tensors"][name]["role"] for name in parameters} == parameters
    assert document["totals"]["parameters"] == specimen.parameters
    assert {key: document["hyperparameters"][key] for key in specimen.facts} == specimen.facts
    assert document["warnings"] == []


def numbers_before(words, text):
    return {int(number) for number in re.findall(rf"(\d+) (?:{words})", text)}


@each_model
@pytest.mark.parametrize("with_config", [True, False])
def test_the_summary_the_table_the_diagram_and_json_agree(tmp_path, name, with_config):
    report = tensordoc.describe(ZOO[name].write(tmp_path, with_config))
    figures, summary, diagram = report.to_dict()["hyperparameters"], report.summary, report.diagram.text
    table = {fact.key: fact.value for fact in report.architecture_facts}

    for key, words, in_table in (("experts", "experts", "routed"), ("heads", "heads|query heads", "")):
        expected = {figures[key]} - {None}
        assert numbers_before(words, summary) == numbers_before(in_table, table.get(key, "") + " ") == expected
        assert expected <= numbers_before(words, diagram)
    if figures["layers"]:
        assert figures["layers"] in numbers_before("blocks|decoder blocks", summary)
        assert str(figures["layers"]) in table["layers"]
    if not figures["experts"]:
        assert bool(figures["gated"]) == ("gated" in summary) == ("gated" in diagram.lower())
    is_tied = bool(figures["tied_embeddings"])
    assert is_tied == (table.get("tied_embeddings") == "yes")
    assert is_tied == ("embedding's matrix" in diagram)
    for in_table, words in (("convolution", "short convolution in"), ("recurrent", "state-space layer")):
        assert (in_table in table.get("layer_kinds", "")) == (words in summary)
        assert words not in summary or words.removesuffix(" in") in diagram.lower()
    assert bool(figures["sliding_window"]) == ("sliding" in summary) == ("sliding" in diagram.lower())
