"""English is the last step: rewording it moves no number, role or pairing."""

import re

import pytest

import tensordoc
from tensordoc.analysis.structure import english, layer_ids, suffixes

from helpers import layouts
from helpers.builders import PEBBLE, document, mixture_of_experts, ones, write_gguf, write_layout

WORDINGS = {
    "misleading": lambda term: f"Expert Key Normalization Block {term[::-1]}",
    "colliding": lambda term: term if term.isdigit() else "Query",
}
MODELS = {
    "experts": (mixture_of_experts(2, 8), {"num_experts": 8, "num_experts_per_tok": 2}),
    "hybrid": (layouts.language_model(4, with_experts=(1, 3), linear=(2,)), layouts.config(4)),
    "vision": (layouts.language_model(2) | layouts.vision_tower(), {}),
    "detector": (layouts.detector(), {}),
    "convolutional": (layouts.resnet(), {}),
    "repeated opening": ({"vocoder.vocoder.query.weight": (4, 4), "vocoder.key.weight": (4, 4)}, {}),
}


@pytest.fixture(params=WORDINGS)
def reword(request, monkeypatch):
    """Terms get the words of every role at once, or all the same word. Roles and suffixes are reworded too."""

    def change():
        monkeypatch.setattr(english, "_wording", WORDINGS[request.param])
        monkeypatch.setattr(english, "_joined", english._joined.__wrapped__)  # Past its cache.
        monkeypatch.setattr(layer_ids, "_ROLES", {area: role[::-1] for area, role in layer_ids._ROLES.items()})
        reworded = {spelling: suffix._replace(label="Scale") for spelling, suffix in suffixes._SUFFIXES.items()}
        monkeypatch.setattr(suffixes, "_SUFFIXES", reworded)

    return change


def meaning_of(report):
    return {
        "names": {
            tensor.name: (name.terms, name.part, name.layer)
            for group in report._page.analysis.structure.groups
            for tensor, name in group.members()
        },
        "totals": report.totals,
        "hyperparameters": report.hyperparameters,
        "roles": sorted(row.weights for row in report.roles),
        "components": sorted(row.weights for row in report.components),
        "nature": report.summary.partition(" with ")[0],
        "summary": numbers_in(report.summary),
        "diagram": diagram_of(report),
    }


def diagram_of(report):
    if report.diagram is None:
        return None
    diagram = report.diagram.to_dict()
    return [numbers_in(repr(node)) for node in diagram["nodes"]], diagram["edges"], report.diagram.node_of


def numbers_in(text):
    return re.findall(r"\d+", text)


@pytest.mark.parametrize("model", MODELS)
def test_no_meaning_or_number_depends_on_labels(tmp_path, reword, model):
    shapes, config = MODELS[model]
    path = write_layout(tmp_path / "m", shapes, config=config)
    before, tensors = meaning_of(tensordoc.describe(path)), document(path)["tensors"]
    reword()
    assert meaning_of(tensordoc.describe(path)) == before
    assert all(tensor["label"] != tensors[name]["label"] for name, tensor in document(path)["tensors"].items())
    assert model != "experts" or before["totals"].active_parameters < before["totals"].parameters


def test_pairing_does_not_depend_on_labels(tmp_path, run, reword):
    others = {"model.layers.0.input_layernorm.weight": (16,), "model.layers.0.self_attn.k_proj.weight": (8, 16)}
    original = write_layout(tmp_path / "a", mixture_of_experts(1, 2) | others)
    shapes = {"attn_q": (16, 16), "attn_norm": (16,), "ffn_gate_inp": (2, 16), "ffn_up_exps": (2, 8, 16)}
    shapes["attn_k"] = (8, 16)
    converted = write_gguf(
        tmp_path / "b.gguf", {f"blk.0.{name}.weight": ones(*shape) for name, shape in shapes.items()}
    )
    before = run("diff", original, converted, "--json").json
    reword()
    assert run("diff", original, converted, "--json").json == before
    assert (len(before["matched"]), before["added"]) == (6, [])


def test_json_gives_each_tensors_layer():
    tensors = document(PEBBLE)["tensors"]
    names = ("token_embd", "blk.0.attn_norm", "blk.0.attn_q", "blk.0.ffn_down")
    layers = [tensors[f"{name}.weight"]["layer"] for name in names]
    assert layers == ["embedding.token", "norm", "attention.query", "feed_forward.down"]


def test_a_word_that_only_holds_another_is_not_that_word(tmp_path):
    report = document(write_layout(tmp_path / "m", {"keypoint_head.weight": (4, 4)}))
    assert report["tensors"]["keypoint_head.weight"]["role"] == "Output"
