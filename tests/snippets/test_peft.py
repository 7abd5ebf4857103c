"""An adapter is trained on a tiny model and saved. The card's lines must give back the same class and weights."""

from pathlib import Path

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

TEXT = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "pad_token_id": 0,
}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16}
TWO_STACKS = {
    "vocab_size": 64,
    "d_model": 32,
    "pad_token_id": 0,
    **dict.fromkeys(("encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"), 1),
    **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 32),
}
CLIP = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
QWEN_3_5 = {**DECODER, "layer_types": ["full_attention"]}
# By model_type, its settings and the layers to adapt.
MODELS = {
    "llama": (DECODER, ["q_proj", "v_proj"]),
    "gpt2": ({"vocab_size": 64, "n_embd": 32, "n_layer": 1, "n_head": 2}, ["c_attn"]),
    "gpt_neox": (TEXT, ["query_key_value"]),
    "opt": ({**TEXT, "ffn_dim": 32, "word_embed_proj_dim": 32}, ["q_proj"]),
    "mamba": (TEXT, ["in_proj"]),
    "bert": (TEXT, ["query"]),
    "roberta": (TEXT, ["query"]),
    "electra": (TEXT, ["query"]),
    "deberta-v2": ({**TEXT, "pooler_hidden_size": 32}, ["query_proj"]),
    "distilbert": ({"vocab_size": 64, "dim": 32, "hidden_dim": 32, "n_layers": 1, "n_heads": 2}, ["q_lin"]),
    "t5": ({"vocab_size": 64, "d_model": 32, "d_ff": 32, "num_layers": 1, "num_heads": 2}, ["q", "v"]),
    "bart": (TWO_STACKS, ["q_proj"]),
    "marian": ({**TWO_STACKS, "decoder_start_token_id": 0}, ["q_proj"]),
    "m2m_100": (TWO_STACKS, ["q_proj"]),
    "whisper": (TWO_STACKS, ["q_proj"]),
    "llava": ({"text_config": DECODER, "vision_config": CLIP}, ["q_proj"]),
    "gemma3": ({"text_config": DECODER, "vision_config": CLIP}, ["q_proj"]),
    "idefics3": ({"text_config": DECODER, "vision_config": CLIP}, ["q_proj"]),
    "qwen2_5_vl": ({"text_config": DECODER, "vision_config": QWEN_VISION}, ["q_proj", "qkv"]),
    "qwen3_5": ({"text_config": QWEN_3_5, "vision_config": QWEN_VISION}, ["q_proj"]),
    "qwen2_audio": ({"text_config": DECODER, "audio_config": TWO_STACKS}, ["q_proj"]),
}
FOLDERS = {"opt": "opt-tiny", "marian": "opus-mt-tiny", "m2m_100": "nllb-tiny"}


def base_model(model_type, head, saved_as=None, **options):
    """Saves a base in a folder that stands for its repository, and loads it as a trainer would."""
    folder = f"jo/{FOLDERS.get(model_type, model_type)}"
    config = transformers.AutoConfig.for_model(model_type, **MODELS[model_type][0])
    getattr(transformers, f"AutoModel{saved_as or head}").from_config(config).save_pretrained(folder)
    return getattr(transformers, f"AutoModel{head}").from_pretrained(folder, **options)


def lora(model_type, task, **options):
    return peft.LoraConfig(**{"task_type": task, "r": 2, "target_modules": MODELS[model_type][1], **options})


def train_and_save(model, **options):
    for parameter in model.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter)
    model.save_pretrained("adapter", **options)
    return model


@pytest.fixture
def check_loading(paste, monkeypatch):
    def check(trained):
        [weights] = Path("adapter").glob("adapter_model.*")
        Path("adapter/jo").symlink_to(Path("jo").absolute())
        monkeypatch.chdir("adapter")
        loaded = paste(weights.name)["model"]
        if isinstance(trained, peft.PeftModel):
            assert type(loaded.get_base_model()) is type(trained.get_base_model())
        else:
            loaded = loaded.get_base_model()
            assert type(loaded) is type(trained)
        expected = {name: value for name, value in trained.named_parameters() if value.requires_grad}
        found = loaded.state_dict()
        assert expected
        for name, value in expected.items():
            assert torch.equal(found[name], value), name

    return check


@pytest.mark.parametrize(
    ("model_type", "head", "task"),
    [
        *((name, "ForCausalLM", "CAUSAL_LM") for name in ("llama", "gpt2", "gpt_neox", "opt", "mamba", "qwen3_5")),
        *(
            (name, "ForImageTextToText", "CAUSAL_LM")
            for name in ("llava", "gemma3", "idefics3", "qwen2_5_vl", "qwen3_5")
        ),
        ("qwen2_audio", "ForSeq2SeqLM", "CAUSAL_LM"),
        *((name, "ForSeq2SeqLM", "SEQ_2_SEQ_LM") for name in ("t5", "bart", "marian", "m2m_100")),
        ("whisper", "ForSpeechSeq2Seq", "SEQ_2_SEQ_LM"),
        ("bert", "ForQuestionAnswering", "QUESTION_ANS"),
        *((name, "", "FEATURE_EXTRACTION") for name in ("bert", "distilbert", "llama", "gpt2")),
        # With no task, PEFT records the class.
        ("llama", "ForCausalLM", None),
        ("whisper", "ForSpeechSeq2Seq", None),
        ("llava", "ForImageTextToText", None),
        ("bert", "ForMaskedLM", None),
    ],
)
def test_each_class_of_model(check_loading, model_type, head, task):
    saved_as = "ForImageTextToText" if model_type == "qwen3_5" else None
    model = peft.get_peft_model(base_model(model_type, head, saved_as), lora(model_type, task))
    check_loading(train_and_save(model))


@pytest.mark.parametrize(
    ("model_type", "head"),
    [
        ("llama", "ForCausalLM"),
        ("llama", ""),
        ("bert", ""),
        ("t5", "ForSeq2SeqLM"),
        ("whisper", "ForSpeechSeq2Seq"),
        ("qwen2_5_vl", "ForImageTextToText"),
    ],
)
def test_saved_after_add_adapter(check_loading, model_type, head):
    model = base_model(model_type, head)
    model.add_adapter(lora(model_type, None))
    check_loading(train_and_save(model))


@pytest.mark.parametrize(
    ("model_type", "head", "task", "labels"),
    [
        *(
            (name, "ForSequenceClassification", "SEQ_CLS", 3)
            for name in ("bert", "roberta", "distilbert", "electra", "deberta-v2", "llama", "gpt2")
        ),
        ("llama", "ForSequenceClassification", "SEQ_CLS", 1),
        ("bert", "ForTokenClassification", "TOKEN_CLS", 9),
    ],
)
def test_a_classifier_has_its_number_of_labels(check_loading, model_type, head, task, labels):
    base = base_model(model_type, head, num_labels=labels, ignore_mismatched_sizes=True)
    check_loading(train_and_save(peft.get_peft_model(base, lora(model_type, task))))


@pytest.mark.parametrize(
    ("model_type", "head", "task", "options"),
    [
        ("llama", "ForCausalLM", "CAUSAL_LM", {}),
        ("llama", "ForCausalLM", "CAUSAL_LM", {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("llama", "ForCausalLM", "CAUSAL_LM", {"target_modules": ["q_proj", "embed_tokens", "lm_head"]}),
        ("gpt2", "ForCausalLM", "CAUSAL_LM", {}),
        ("gpt_neox", "ForCausalLM", "CAUSAL_LM", {}),
        ("t5", "ForSeq2SeqLM", "SEQ_2_SEQ_LM", {}),
        ("whisper", "ForSpeechSeq2Seq", None, {}),
        ("llava", "ForImageTextToText", "CAUSAL_LM", {}),
        ("bert", "ForSequenceClassification", "SEQ_CLS", {}),
    ],
)
def test_a_resized_vocabulary(check_loading, model_type, head, task, options):
    base = base_model(model_type, head)
    base.resize_token_embeddings(70)
    model = peft.get_peft_model(base, lora(model_type, task, **options))
    check_loading(train_and_save(model, save_embedding_layers=True))


ON_QUERY = {"task_type": "CAUSAL_LM", "target_modules": ["q_proj"]}
PROMPT = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 4}


@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(use_dora=True, use_rslora=True, **ON_QUERY),
        peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"),
        *(peft.LoraConfig(init_lora_weights=way, **ON_QUERY) for way in (False, "gaussian", "pissa", "olora")),
        peft.AdaLoraConfig(total_step=10, **ON_QUERY),
        peft.IA3Config(feedforward_modules=[], **ON_QUERY),
        peft.LoHaConfig(**ON_QUERY),
        peft.LoKrConfig(**ON_QUERY),
        peft.OFTConfig(oft_block_size=8, **ON_QUERY),
        peft.BOFTConfig(**ON_QUERY),
        peft.VeraConfig(r=4, **ON_QUERY),
        peft.PromptTuningConfig(**PROMPT),
        peft.PrefixTuningConfig(**PROMPT),
    ],
    ids=lambda config: config.peft_type.value,
)
def test_each_method(check_loading, config):
    check_loading(train_and_save(peft.get_peft_model(base_model("llama", "ForCausalLM"), config)))


def test_a_prompt_for_an_encoder_and_a_decoder(check_loading):
    config = peft.PromptTuningConfig(task_type="SEQ_2_SEQ_LM", num_virtual_tokens=4)
    check_loading(train_and_save(peft.get_peft_model(base_model("t5", "ForSeq2SeqLM"), config)))


def test_saved_as_a_pickle(check_loading):
    model = peft.get_peft_model(base_model("llama", "ForCausalLM"), lora("llama", "CAUSAL_LM"))
    check_loading(train_and_save(model, safe_serialization=False))


def test_p_tuning_keeps_what_its_encoder_made(paste):
    trained = peft.get_peft_model(
        base_model("llama", "ForCausalLM"), peft.PromptEncoderConfig(encoder_hidden_size=8, **PROMPT)
    )
    trained.eval().save_pretrained(".")
    loaded = paste("adapter_model.safetensors")["model"]
    assert torch.allclose(loaded.get_prompt(1), trained.get_prompt(1))


@pytest.mark.parametrize("task", ["CAUSAL_LM", None])
@pytest.mark.parametrize("model_type", ["llava", "gemma3"])
def test_the_names_of_transformers_4(check_loading, model_type, task):
    model = train_and_save(
        peft.get_peft_model(base_model(model_type, "ForImageTextToText"), lora(model_type, task))
    )
    tensors = {}
    for name, value in load_file("adapter/adapter_model.safetensors").items():
        name = name.replace("model.model.language_model.", "model.language_model.model.")
        tensors[name.replace("model.model.vision_tower.", "model.vision_tower.vision_model.")] = value.clone()
    save_file(tensors, "adapter/adapter_model.safetensors")
    check_loading(model)


def test_from_a_repository(paste, publish):
    trained = train_and_save(peft.get_peft_model(base_model("llama", "ForCausalLM"), lora("llama", "CAUSAL_LM")))
    folder = publish("adapter", to=".")
    loaded = paste(folder, "--repo", "jo/adapters")["model"]
    tokens = torch.tensor([[1, 2, 3]])
    assert torch.equal(loaded(tokens).logits, trained(tokens).logits)
