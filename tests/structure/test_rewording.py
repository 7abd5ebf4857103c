"""English is the last step: rewording it moves no number, role or pairing."""

import pytest

from tensordoc.structure import english

from helpers.builders import PEBBLE, document, mixture_of_experts, ones, write_gguf, write_layout


@pytest.fixture
def reword(monkeypatch):
    """Every term gets the words of every role at once, and then its own backwards."""

    def change():
        monkeypatch.setattr(english, "_wording", lambda term: f"Expert Key Normalization {term[::-1]}")
        monkeypatch.setattr(english, "_joined", english._joined.__wrapped__)  # Past its cache.

    return change


def meaning_of(report):
    tensors = {name: (tensor["layer"], tensor["role"]) for name, tensor in report["tensors"].items()}
    return tensors, report["totals"], report["roles"], [row["weights"] for row in report["components"]]


def test_totals_and_roles_do_not_depend_on_labels(tmp_path, reword):
    path = write_layout(
        tmp_path / "m", mixture_of_experts(2, 8), config={"num_experts": 8, "num_experts_per_tok": 2}
    )
    before = document(path)
    reword()
    after = document(path)
    assert meaning_of(after) == meaning_of(before)
    assert after["totals"]["active_parameters"] < after["totals"]["parameters"]
    assert all(after["tensors"][name]["label"] != tensor["label"] for name, tensor in before["tensors"].items())


def test_pairing_does_not_depend_on_labels(tmp_path, run, reword):
    original = write_layout(
        tmp_path / "a", mixture_of_experts(1, 2) | {"model.layers.0.input_layernorm.weight": (16,)}
    )
    shapes = {"attn_q": (16, 16), "attn_norm": (16,), "ffn_gate_inp": (2, 16), "ffn_up_exps": (2, 8, 16)}
    converted = write_gguf(
        tmp_path / "b.gguf", {f"blk.0.{name}.weight": ones(*shape) for name, shape in shapes.items()}
    )
    before = run("diff", original, converted, "--json").json
    reword()
    assert run("diff", original, converted, "--json").json == before
    assert (len(before["matched"]), before["added"]) == (3, [])


def test_json_gives_each_tensors_layer():
    tensors = document(PEBBLE)["tensors"]
    names = ("token_embd", "blk.0.attn_norm", "blk.0.attn_q", "blk.0.ffn_down")
    layers = [tensors[f"{name}.weight"]["layer"] for name in names]
    assert layers == ["embedding.token", "norm", "attention.query", "feed_forward.down"]


def test_a_word_that_only_holds_another_is_not_that_word(tmp_path):
    report = document(write_layout(tmp_path / "m", {"keypoint_head.weight": (4, 4)}))
    assert report["tensors"]["keypoint_head.weight"]["role"] == "Output"
