"""Each architecture's converter row, against a model that transformers saved and a converter of the tests' own."""

import json

import gguf
import pytest
from safetensors.numpy import load_file

import tensordoc
from tensordoc.knowledge.architectures import ARCHITECTURES, architecture_row

from helpers.builders import noise
from helpers.conversions import save_model
from helpers.convertible import CASES, WINDOW, save
from helpers.reference_converter import convert

pytestmark = pytest.mark.filterwarnings("ignore")
UNUSED = (
    "vis",
    "projector",
    "mtp.",
    "cls.",
    "pooler.",
    "coder.embed_tokens",
    "act_fn.",
    "up_proj.bias",
    "layers.2.",
)


@pytest.mark.parametrize("name", CASES)
def test_a_sound_conversion_passes_and_none_that_lacks_a_step(tmp_path, name):
    case = CASES[name]
    source = save(case, tmp_path / "source")
    found = tensordoc.diff(source, convert(case, source, tmp_path / "sound.gguf", kind="Q8_0"), verify=True)
    assert found.relation == "equivalent", found.answer
    facts = found.to_dict()
    assert all(each.startswith("rope_") for each in facts["added"])
    assert [each for each in facts["removed"] if not any(word in each for word in UNUSED)] == []
    compared = {each.pair.after.name for each in found.distances}
    assert compared | set(facts["added"]) == {
        each.name for each in gguf.GGUFReader(tmp_path / "sound.gguf").tensors
    }
    # Values would also pair the tensors, but only of a file that is sound and finely stored.
    assert facts["matched"] == tensordoc.diff(source, tmp_path / "sound.gguf").to_dict()["matched"]
    for position in range(len(case.steps)):
        spoiled = convert(case, source, tmp_path / f"{position}.gguf", spoiled=position)
        assert tensordoc.diff(spoiled, source, verify=True).relation == "different", position


def test_every_converter_has_a_case():
    types = {each for case in CASES.values() for each in (case.model_type, *case.whole[:1])}
    tried = [architecture_row(each, is_from_config=True).converter for each in types]
    assert [row.name for row in ARCHITECTURES if row.converter and row.converter not in tried] == []


@pytest.mark.parametrize(
    ("name", "config", "metadata", "words"),
    [
        ("gemma2", {"query_pre_attn_scalar": 64}, {}, "query_pre_attn_scalar` is 64 in A and 16 in B"),
        ("qwen3moe", {"norm_topk_prob": False}, {}, "norm_topk_prob` is false in A and true in B"),
        ("olmo3", {}, {f"{WINDOW}_pattern": 2}, "sliding_window_pattern`"),
        ("qwen35", {}, {"full_attention_interval": 2}, "recurrent_layers`"),
        ("qwen3vl", {}, {"rope.dimension_sections": [2, 2, 4, 0]}, "dimension_sections`"),
        ("granitehybrid", {}, {"rope.scaling.finetuned": True}, "finetuned` is false in A"),
        ("deepseek3", {}, {"expert_gating_func": None}, "expert_gating_func` is 2 in A"),
    ],
)
def test_a_setting_of_one_architecture(tmp_path, name, config, metadata, words):
    case = CASES[name]._replace(config=CASES[name].config | config, metadata=CASES[name].metadata | metadata)
    source = save(case, tmp_path / "source")
    found = tensordoc.diff(source, convert(case, source, tmp_path / "m.gguf"), verify=True)
    assert (found.relation, words in found.answer) == ("different", True), found.answer


@pytest.mark.parametrize(
    ("name", "tensor", "size", "words"),
    [
        ("apertus", "model.layers.1.mlp.act_fn.alpha_p", 1, "`xielu.alpha_p`"),
        ("cohere2", "model.layers.1.mlp.up_proj.bias", 96, "B lacks"),
        ("qwen35moe", "mtp.norm.weight", 64, "shared_head_norm"),
    ],
)
def test_a_tensor_that_goes_elsewhere_is_still_compared(tmp_path, name, tensor, size, words):
    source = save(CASES[name], tmp_path / "source")
    result = convert(CASES[name], source, tmp_path / "m.gguf")
    tensors = load_file(source / "model.safetensors") | {tensor: noise(size, seed=7)}
    save_model(source, tensors, json.loads((source / "config.json").read_text()))
    found = tensordoc.diff(source, result, verify=True)
    assert (found.relation, words in found.answer) == ("different", True), found.answer


def test_a_bert_that_classifies_needs_its_pooler(tmp_path):
    case = CASES["bert"]._replace(model_class="AutoModelForSequenceClassification")
    case = case._replace(renames=case.renames | {"^classifier": "classifier.out_proj"})
    source = save(case, tmp_path / "source")
    assert (
        "B lacks `bert.pooler" in tensordoc.diff(source, convert(case, source, tmp_path / "b"), verify=True).answer
    )


def test_a_reranker_made_of_qwen3_is_not_vouched_for(tmp_path):
    case = CASES["qwen3"]._replace(metadata={"classifier.output_labels": ["yes", "no"]}, renames={"lm_head": None})
    source = save(case, tmp_path / "source")
    assert tensordoc.diff(source, convert(case, source, tmp_path / "b"), verify=True).relation == "unknown"
