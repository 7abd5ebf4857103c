"""Real architectures, built on the meta device, against torch itself. `make test-zoo` runs these."""

import math
from collections import defaultdict
from functools import cache

import diffusers
import pytest
import timm
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import tensordoc
from tensordoc.documents.report.report import examination_of

DECODERS = "llama mistral qwen2 qwen3 gemma gemma2 phi phi3 gpt2 gpt_neox gptj olmo2 starcoder2 cohere granite"
ENCODERS = "bert roberta distilbert electra albert"
SEEING = "vit deit dinov2 convnext resnet"
TIMM = "resnet18 resnet50 mobilenetv2_100 efficientnet_b0 convnext_tiny densenet121 regnety_008 vgg11"
TIMM += " vit_tiny_patch16_224 swin_tiny_patch4_window7_224 mixer_s16_224"


def tokens(**more):
    return {"input_ids": torch.zeros(1, 16, dtype=torch.long), **more}


def of_transformers(auto_class, model_type, inputs):
    config = transformers.AutoConfig.for_model(model_type)
    if getattr(config, "num_hidden_layers", 0) > 4 and model_type not in ("t5", "bart", "whisper"):
        config = transformers.AutoConfig.for_model(model_type, num_hidden_layers=4)
    return getattr(transformers, auto_class).from_config(config), inputs


def picture(side=224, channels=3):
    return torch.zeros(1, channels, side, side)


def step():
    return torch.zeros(1, dtype=torch.long)


def decoding():
    return {"decoder_input_ids": torch.zeros(1, 8, dtype=torch.long)}


ZOO = {
    **{
        name: lambda name=name: of_transformers("AutoModelForCausalLM", name, tokens()) for name in DECODERS.split()
    },
    **{name: lambda name=name: of_transformers("AutoModel", name, tokens()) for name in ENCODERS.split()},
    **{name: lambda name=name: of_transformers("AutoModel", name, (picture(),)) for name in SEEING.split()},
    "t5": lambda: of_transformers("AutoModelForSeq2SeqLM", "t5", tokens(**decoding())),
    "whisper": lambda: of_transformers(
        "AutoModel", "whisper", {"input_features": torch.zeros(1, 80, 3000), **decoding()}
    ),
    **{f"timm-{name}": lambda name=name: (timm.create_model(name), (picture(),)) for name in TIMM.split()},
    "unet": lambda: (diffusers.UNet2DModel(), (picture(64), step())),
    "conditional-unet": lambda: (
        diffusers.UNet2DConditionModel(cross_attention_dim=768),
        (picture(64, 4), step(), torch.zeros(1, 77, 768)),
    ),
    "autoencoder": lambda: (diffusers.AutoencoderKL(), (picture(64),)),
    "dit": lambda: (diffusers.DiTTransformer2DModel(num_layers=4), (picture(32, 4), step(), step())),
}


@cache
def built(name):
    with torch.device("meta"):
        model, inputs = ZOO[name]()
    return model.eval(), inputs, tensordoc.describe(model, inputs=inputs)


def reached(start, onward, stops):
    found, seen, waiting = set(), set(), list(onward[start])
    while waiting:
        if (item := waiting.pop()) not in seen:
            seen.add(item)
            found |= {item} & stops
            waiting += () if item in stops else onward[item]
    return found


def true_links(computation, box_of):
    """Returns the pairs of boxes in which a weight of the second meets what a weight of the first put out."""
    links, behind, weights = set(), defaultdict(set), defaultdict(set)
    has_data = {port.name for port in computation.inputs}
    for name, stored in computation.stored.items():
        weights[name] = {box_of[stored.tensor]} if stored.tensor in box_of else set()
    for operator in computation.operators:
        own, earlier = (set().union(*(each[name] for name in operator.inputs)) for each in (weights, behind))
        if has_data.isdisjoint(operator.inputs):
            weights.update(dict.fromkeys(operator.outputs, own))
            continue
        has_data.update(operator.outputs)
        links |= {(source, box) for source in earlier for box in own}
        # A table that is added or joined on is one more stream, and hides none of the others.
        is_beside = operator.type in ("add", "cat")
        behind.update(dict.fromkeys(operator.outputs, own | earlier if is_beside else own or earlier))
    return links


@pytest.mark.parametrize("name", ZOO)
def test_the_parameters_are_torchs(name):
    model, _, report = built(name)
    assert report.totals.parameters == sum(math.prod(each.shape) for each in model.parameters())


@pytest.mark.parametrize("name", ZOO)
def test_the_multiply_adds_are_those_of_torchs_counter(name):
    model, inputs, report = built(name)
    with FlopCounterMode(display=False) as counter:
        model(**inputs) if isinstance(inputs, dict) else model(*inputs)
    assert report.totals.macs == counter.get_total_flops() // 2


@pytest.mark.parametrize("name", ZOO)
def test_every_inferred_arrow_was_taken_by_the_forward_pass(name):
    model, _, traced = built(name)
    report = tensordoc.describe(model).to_dict()
    diagram = report["diagram"] or {"nodes": [], "edges": []}
    box_of = {name: tensor["node"] for name, tensor in report["tensors"].items() if tensor.get("node")}
    onward = defaultdict(list)
    for edge in diagram["edges"]:
        onward[edge["from"]].append(edge["to"])
    links = true_links(examination_of(traced).checkpoint.computation, box_of)
    ran = {box for link in links for box in link}
    arrows = {(box, other) for box in ran for other in reached(box, onward, set(box_of.values())) & ran}
    assert arrows or not diagram["edges"]
    titles = {node["id"]: node["title"] for node in diagram["nodes"]}
    assert [(titles[source], titles[target]) for source, target in sorted(arrows - links)] == []


@pytest.mark.parametrize("name", ZOO)
def test_the_traced_diagram_is_small_and_holds_the_weights(name):
    report = built(name)[2]
    assert 3 <= len(report.diagram.to_dict()["nodes"]) <= 64
    assert "Not drawn" not in report.diagram.caption
