"""Small models of real architectures, for the tests that have torch."""

import diffusers
import torch
import transformers as hf
from torch import nn

_DECODER = {
    "vocab_size": 96,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
_ENCODER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
_TOKENS = {"vocab_size": 96, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}


def llama(**settings):
    return hf.LlamaForCausalLM(hf.LlamaConfig(**_DECODER | settings))


def llama_classifier():
    return hf.LlamaForSequenceClassification(hf.LlamaConfig(**_DECODER))


def sequential():
    layers = (nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(32, 16), nn.Linear(16, 2))
    return nn.Sequential(*layers)


def _whisper():
    halves = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    settings = {f"{half}_{key}": value for half in ("encoder", "decoder") for key, value in halves.items()}
    config = hf.WhisperConfig(d_model=32, decoder_start_token_id=1, **settings, **_TOKENS)
    return hf.WhisperForConditionalGeneration(config)


def _unet():
    return diffusers.UNet2DConditionModel(
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=32,
    )


def _llava():
    vision = hf.CLIPVisionConfig(image_size=16, patch_size=8, **_ENCODER)
    return hf.LlavaForConditionalGeneration(
        hf.LlavaConfig(vision_config=vision, text_config=hf.LlamaConfig(**_DECODER))
    )


ARCHITECTURES = {
    "llama": lambda: llama().to(torch.bfloat16),
    "mixtral": lambda: hf.MixtralForCausalLM(hf.MixtralConfig(num_local_experts=4, **_DECODER)),
    "qwen3_moe": lambda: hf.Qwen3MoeForCausalLM(
        hf.Qwen3MoeConfig(num_experts=4, num_experts_per_tok=2, moe_intermediate_size=16, **_DECODER)
    ),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(vocab_size=96, **_ENCODER)),
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(vocab_size=96, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)
    ),
    "whisper": _whisper,
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=32, n_layer=2, n_head=4, **_TOKENS)),
    "vit": lambda: hf.ViTForImageClassification(hf.ViTConfig(image_size=16, patch_size=8, **_ENCODER)),
    "resnet": lambda: hf.ResNetForImageClassification(hf.ResNetConfig(hidden_sizes=[16, 32], depths=[2, 2])),
    "llava": _llava,
    "unet": _unet,
}
