"""A model in memory is the same as what it has just saved, or was just loaded from, until it is changed."""

import copy
import json

import diffusers
import peft
import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import tensordoc

from helpers.torch_models import ARCHITECTURES, llama

pytestmark = pytest.mark.filterwarnings("ignore")
PROMPT = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 4, "encoder_hidden_size": 8}
ADAPTERS = {
    "p_tuning": lambda: peft.PromptEncoderConfig(**PROMPT),
    "p_tuning_lstm": lambda: peft.PromptEncoderConfig(encoder_reparameterization_type="LSTM", **PROMPT),
    "projected_prefix": lambda: peft.PrefixTuningConfig(prefix_projection=True, **PROMPT),
    "adalora": lambda: peft.AdaLoraConfig(total_step=10, target_modules=["q_proj"]),
    "vera": lambda: peft.VeraConfig(r=4, target_modules=["q_proj"]),
    "vera_without_projection": lambda: peft.VeraConfig(r=4, target_modules=["q_proj"], save_projection=False),
    "trainable_tokens": lambda: peft.LoraConfig(trainable_token_indices=[1, 2]),
}


def assert_same(model, folder):
    for pair in ((model, folder), (folder, model)):
        found = tensordoc.diff(*pair, values=True)
        assert found.answer == "The models are the same.", found.to_text()


def assert_same_until_trained(model, folder, weight=None):
    assert_same(model, folder)
    weight = next(each for each in model.parameters() if each.requires_grad) if weight is None else weight
    weight.data += 1
    found = tensordoc.diff(model, folder, values=True).to_dict()
    assert (found["same"], len(found["changed"]), found["added"], found["removed"]) == (False, 1, [], [])


def changed_settings(model, folder):
    return [change.key for change in tensordoc.diff(model, folder).changed_settings]


def edit(path, *dropped, **settings):
    kept = {key: value for key, value in json.loads(path.read_text()).items() if key not in dropped}
    path.write_text(json.dumps(kept | settings))


@pytest.mark.parametrize("case", ADAPTERS)
def test_an_adapter(case, tmp_path):
    model = peft.get_peft_model(llama(), ADAPTERS[case]())
    model.save_pretrained(tmp_path)
    assert_same_until_trained(model, tmp_path)


def test_the_prompt_encoder_is_compared_by_what_it_computes(tmp_path):
    model = peft.get_peft_model(llama(), ADAPTERS["p_tuning"]())
    model.save_pretrained(tmp_path)
    assert_same_until_trained(model, tmp_path, model.prompt_encoder["default"].mlp_head[-1].bias)
    assert all(each.training for each in model.prompt_encoder.modules())


def test_a_pruned_adalora_is_not_changed_by_being_compared(tmp_path):
    model = peft.get_peft_model(llama(), ADAPTERS["adalora"]())
    pattern = {"model.layers.0.self_attn.q_proj.lora_E.default": [True, False] * 6}
    model.peft_config["default"].rank_pattern = pattern
    copy.deepcopy(model).save_pretrained(tmp_path)
    assert_same(model, tmp_path)
    assert model.peft_config["default"].rank_pattern is pattern


def test_a_lora_with_resized_embeddings(tmp_path):
    llama().save_pretrained(tmp_path / "base")
    base = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    base.resize_token_embeddings(100)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM"))
    model.save_pretrained(tmp_path / "lora")
    assert_same_until_trained(model, tmp_path / "lora", base.get_input_embeddings().weight)


def test_an_adapter_that_an_older_peft_saved(tmp_path):
    peft.get_peft_model(llama(), peft.LoraConfig()).save_pretrained(tmp_path)
    edit(tmp_path / "adapter_config.json", "use_dora", "lora_bias", "peft_version")
    assert_same(peft.PeftModel.from_pretrained(llama(), tmp_path), tmp_path)


@pytest.mark.parametrize("saver", ["model", "pipeline", "training script"])
def test_a_diffusers_lora(saver, tmp_path):
    model, config = ARCHITECTURES["unet"](), peft.LoraConfig(r=4, target_modules=["to_q", "to_k"])
    model.add_adapter(config)
    state = peft.get_peft_model_state_dict(model)
    if saver == "model":
        model.save_lora_adapter(tmp_path)
    else:
        state = state if saver == "pipeline" else diffusers.utils.convert_state_dict_to_diffusers(state)
        save = diffusers.StableDiffusionPipeline.save_lora_weights
        save(tmp_path, state, unet_lora_adapter_metadata=config.to_dict())
    assert_same_until_trained(model, tmp_path)
    model.peft_config["default"].lora_alpha = 99
    assert changed_settings(model, tmp_path) == ["adapter_config.json:lora_alpha"]


def test_an_adapter_that_transformers_added(tmp_path):
    model = llama()
    model.add_adapter(peft.LoraConfig())
    model.save_pretrained(tmp_path)
    assert_same_until_trained(model, tmp_path)


def test_marian(tmp_path):
    halves = {
        f"{half}_{key}": 2 for half in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")
    }
    config = hf.MarianConfig(vocab_size=32, d_model=8, pad_token_id=1, decoder_start_token_id=1, **halves)
    model = hf.MarianMTModel(config)
    model.save_pretrained(tmp_path)
    assert "embed_positions" in tensordoc.diff(model, tmp_path).to_text()
    assert_same_until_trained(model, tmp_path)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_freshly_loaded_model(architecture, tmp_path):
    model = ARCHITECTURES[architecture]()
    model.save_pretrained(tmp_path)
    assert_same(type(model).from_pretrained(tmp_path), tmp_path)


def test_a_config_that_transformers_rewrote(tmp_path):
    llama().save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").unlink()
    newer = ("rope_parameters", "dtype", "head_dim", "mlp_bias", "architectures")
    edit(tmp_path / "config.json", *newer, rope_theta=500, max_length=77, transformers_version="4.30.0")
    model = hf.LlamaForCausalLM.from_pretrained(tmp_path)
    assert_same(model, tmp_path)
    model.generation_config.max_length = 78
    edit(tmp_path / "config.json", rope_theta=501)
    assert changed_settings(model, tmp_path) == ["config.json:rope_theta", "generation_config.json:max_length"]


def test_a_setting_that_the_file_leaves_to_its_default_is_still_compared(tmp_path):
    llama().save_pretrained(tmp_path)
    edit(tmp_path / "config.json", "rms_norm_eps")
    model = hf.LlamaForCausalLM.from_pretrained(tmp_path, rms_norm_eps=0.5)
    assert changed_settings(model, tmp_path) == ["config.json:rms_norm_eps"]


def test_a_config_that_diffusers_filled_in(tmp_path):
    ARCHITECTURES["unet"]().save_pretrained(tmp_path)
    edit(tmp_path / "config.json", "dropout", "attention_type", _diffusers_version="0.6.0")
    assert_same_until_trained(diffusers.UNet2DConditionModel.from_pretrained(tmp_path), tmp_path)


def test_a_file_without_the_prefix_and_with_old_buffers(tmp_path):
    ARCHITECTURES["gpt2"]().save_pretrained(tmp_path)
    path = tmp_path / "model.safetensors"
    state = {name.removeprefix("transformer."): each.clone() for name, each in load_file(path).items()}
    save_file(state | {"h.0.attn.bias": torch.ones(1, 1, 4, 4)}, path, {"format": "pt"})
    assert_same_until_trained(hf.GPT2LMHeadModel.from_pretrained(tmp_path), tmp_path)


def test_a_part_that_was_not_loaded_is_a_difference(tmp_path):
    ARCHITECTURES["t5"]().save_pretrained(tmp_path)
    added = tensordoc.diff(hf.T5EncoderModel.from_pretrained(tmp_path), tmp_path).to_dict()["added"]
    assert sorted(added) == sorted(name for name in load_file(tmp_path / "model.safetensors") if "decoder" in name)
