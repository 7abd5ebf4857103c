"""A PEFT-wrapped model is a base with an adapter."""

import peft
import pytest
import torch

import tensordoc

from helpers.torch_models import ARCHITECTURES, llama, llama_classifier, sequential

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = {
    "lora": (llama, lambda: peft.LoraConfig(r=4, task_type="CAUSAL_LM")),
    "dora": (llama, lambda: peft.LoraConfig(use_dora=True, target_modules="all-linear")),
    "classifier": (llama_classifier, lambda: peft.LoraConfig(task_type="SEQ_CLS")),
    "embeddings": (llama, lambda: peft.LoraConfig(target_modules=["embed_tokens", "lm_head", "q_proj"])),
    "biases": (ARCHITECTURES["bert"], lambda: peft.LoraConfig(bias="all")),
    "ia3": (ARCHITECTURES["t5"], lambda: peft.IA3Config()),
    "lokr": (llama, lambda: peft.LoKrConfig(target_modules=["q_proj"])),
    "prompt": (llama, lambda: peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=6)),
    "plain": (sequential, lambda: peft.LoraConfig(target_modules=["4"])),
}


@pytest.mark.parametrize("case", CASES)
def test_it_has_its_base_s_design_and_its_saved_adapter_s_facts(case, tmp_path):
    make, config = CASES[case]
    base = make()
    plain = tensordoc.describe(base).to_dict()
    model = peft.get_peft_model(base, config())
    report = tensordoc.describe(model, stats=True)
    found = report.to_dict()
    model.save_pretrained(tmp_path)
    saved = tensordoc.describe(tmp_path).to_dict()

    assert (found["trainable"]["parameters"], found["totals"]["parameters"]) == model.get_nb_trainable_parameters()
    for key in ("kind", "title", "task", "hyperparameters", "warnings"):
        assert found[key] == plain[key]
    for key in ("algorithm", "ranks", "alphas", "modules", "by_module"):
        assert found["adapter"][key] == saved["adapter"][key]
    assert "It carries a" in report.summary
    assert "## Adapter" in report.to_markdown() and "<h2>Adapter</h2>" in report.to_html()
    comparison = tensordoc.diff(model, tmp_path, values=True)
    assert comparison.metadata == [] and comparison.is_same


def test_it_is_compared_with_a_saved_adapter_or_a_saved_base(tmp_path):
    base = llama()
    base.save_pretrained(tmp_path / "base")
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM"))
    model.save_pretrained(tmp_path / "checkpoint-500")
    assert tensordoc.diff(model, tmp_path / "checkpoint-500", values=True).is_same
    with torch.no_grad():
        base.model.layers[1].self_attn.q_proj.lora_A["default"].weight *= 2

    for given in (model, tensordoc.read(model)):
        moved = tensordoc.diff(tmp_path / "checkpoint-500", given, values=True).to_dict()["changed"]
        assert list(moved) == ["base_model.model.model.layers.1.self_attn.q_proj.lora_A.weight"]
        assert [each["relative_error"] for each in moved.values()] == [1]
    found = tensordoc.diff(tmp_path / "base", model, values=True).to_dict()
    assert len(found["added"]) == 12 and all("lora_" in name for name in found["added"])
    assert not (found["changed"] or found["removed"])


def test_the_active_adapter_is_described_and_all_are_counted():
    model = peft.get_peft_model(llama(), peft.LoraConfig(r=4))
    model.add_adapter("model", peft.LoraConfig(r=2))
    model.set_adapter("model")
    report = tensordoc.describe(model)
    assert (report.adapter.ranks, report.warnings) == ([2], [])
    assert report.totals.parameters == model.get_nb_trainable_parameters()[1]


@pytest.mark.parametrize(("architecture", "target"), [("llama", "q_proj"), ("unet", "to_q")])
def test_an_adapter_that_the_model_s_own_library_added(architecture, target):
    model = ARCHITECTURES[architecture]()
    model.add_adapter(peft.LoraConfig(r=4, target_modules=[target]))
    report = tensordoc.describe(model)
    assert (report.kind, report.adapter.algorithm, report.adapter.ranks) == ("model", "LoRA", [4])


def test_a_merged_model_has_no_adapter():
    assert tensordoc.describe(peft.get_peft_model(llama(), peft.LoraConfig()).merge_and_unload()).adapter is None


def test_the_adapter_s_config_is_redacted():
    model = peft.get_peft_model(llama(), peft.LoraConfig())
    model.peft_config["default"].base_model_name_or_path = "/home/jo/private/llama"
    report = tensordoc.describe(model)
    assert "/home/jo" not in f"{report.to_dict()} {report.to_html()}"
