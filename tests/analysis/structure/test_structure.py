import re
from collections import Counter
from pathlib import Path

import gguf
import pytest

import tensordoc

from helpers.builders import document, write_layout

PARAGRAPHS = (Path(__file__).parent / "labels.txt").read_text().strip().split("\n\n")[1:]
LABELS = [dict(line.split(" = ") for line in paragraph.splitlines()) for paragraph in PARAGRAPHS]
ABBREVIATIONS = (
    r"(?i)_|\b(attn|ffn|mlp|proj|embd?|ln|qkv|kv|fc|exps|shexp|ssm|blk|conv|norm|pos|enc|dec|inp|[qkvo])\d*\b"
)


@pytest.fixture
def describe(tmp_path):
    return lambda names: document(write_layout(tmp_path / "m", dict.fromkeys(names, (4, 4))))


@pytest.mark.parametrize("labels", LABELS, ids=[next(iter(labels)) for labels in LABELS])
def test_labels(describe, labels):
    assert {name: tensor["label"] for name, tensor in describe(labels)["tensors"].items()} == labels


def test_every_name_of_the_gguf_package_is_plain_and_distinct(describe):
    names = {f"{name.format(bid=0, xid=0)}.weight" for name in gguf.TENSOR_NAMES.values()}
    labels = [tensor["label"] for tensor in describe(names)["tensors"].values()]
    assert [label for label in labels if re.search(ABBREVIATIONS, label)] == []
    assert len(set(labels)) == len(names)


@pytest.mark.parametrize(
    ("pattern", "stacks"),
    [
        ("h.{}.attn.weight", {"h": 3}),
        ("a.b.novel.{}.mix.weight", {"a.b.novel": 3}),
        ("lora_unet_down_blocks_{}_attentions_0_proj_in.alpha", {"lora_unet_down_blocks": 3}),
        (
            "conditioner.embedders.0.transformer.layers.{}.fc1.weight",
            {"conditioner.embedders.0.transformer.layers": 3},
        ),
        ("encoder.block{}.conv.weight", {"encoder.block": 3}),
        ("time_embed.{}.weight", {}),
        ("time_embed.{}.lora_A.weight", {}),
        ("attn.to_out.{}.bias", {}),
        ("direction.{}", {}),
    ],
)
def test_stacks(describe, pattern, stacks):
    groups = describe(pattern.format(n) for n in (30, 2, 10))["groups"]
    assert Counter(group["stack"] for group in groups if group["stack"]) == stacks
    assert [group["index"] for group in groups] == ([2, 10, 30] if stacks else [None])


def test_components_and_roles(describe):
    names = ["model.diffusion_model.input_blocks.0.0.attn1.to_q.weight", "first_stage_model.decoder.conv_in.weight"]
    report = describe([*names, "cond_stage_model.token_embedding.weight", "cond_stage_model.ln_final.weight"])
    assert {row["name"]: row["percent"] for row in report["components"]} == {
        "Text Encoder": 50,
        "Denoiser": 25,
        "VAE": 25,
    }
    assert {row["name"] for row in report["roles"]} == {"Attention", "Convolution", "Embeddings", "Normalisation"}
    assert [group["component"] for group in report["groups"]] == ["Text Encoder", "Denoiser", "VAE"]


def test_groups_stand_in_the_order_in_which_data_flows(describe):
    stacks = ("bbox_predictor.layers", "model.decoder.layers", "model.encoder.layers", "model.backbone.layer1")
    names = [f"{stack}.{n}.fc.weight" for stack in stacks for n in (0, 1)]
    found = dict.fromkeys(group["stack"] for group in describe([*names, "model.query_embed.weight"])["groups"])
    assert list(found) == [None, *reversed(stacks)]


@pytest.mark.parametrize("second", ["*.1.*", "*.1.mlp.up_proj.*"])
def test_a_selection_may_keep_different_tensors_of_like_blocks(tmp_path, second):
    layers = ("self_attn.q_proj", "mlp.up_proj")
    shapes = {f"model.layers.{n}.{layer}.weight": (8, 8) for n in range(3) for layer in layers}
    report = tensordoc.describe(write_layout(tmp_path / "m", shapes), match=["*.0.self_attn.*", second])
    assert "model.layers.1.mlp.up_proj.weight" in report.to_markdown()
    assert all(
        tensor.name.endswith(each.ending) for each in report._page.model.selected.series for tensor in each.tensors
    )
    assert {each.name.layer for each in report._page.model.selected.series} == {
        "attention.query",
        "feed_forward.up",
    }
