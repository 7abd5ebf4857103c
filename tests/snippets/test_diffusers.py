"""Each factor of a LoRA is filled with a number of its own. The card's lines must bring them all into the pipeline.

A family is known by its width, so the models are as wide as real ones. Their own weights are never touched.
"""

import inspect
import re
from pathlib import Path

import diffusers
import pytest
import torch
import transformers
from safetensors.torch import save_file

RANK = 2
PEFT = ("lora_A.weight", "lora_B.weight")
KOHYA = ("lora_down.weight", "lora_up.weight", "alpha")
OLD = ("lora.down.weight", "lora.up.weight")


def unet(text_width):
    return diffusers.UNet2DConditionModel(
        block_out_channels=(32, 32),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=text_width,
    )


def clip(width, model_class=transformers.CLIPTextModel):
    sizes = {"vocab_size": 4, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
    return model_class(transformers.CLIPTextConfig(hidden_size=width, bos_token_id=0, eos_token_id=1, **sizes))


def tokenizer():
    return transformers.CLIPTokenizer(vocab={"<|startoftext|>": 0, "<|endoftext|>": 1, "a": 2, "b": 3}, merges=[])


def stable_diffusion(width):
    return {"unet": unet(width), "text_encoder": clip(width), "tokenizer": tokenizer()}


def sdxl():
    second = {"text_encoder_2": clip(1280, transformers.CLIPTextModelWithProjection), "tokenizer_2": tokenizer()}
    return {"unet": unet(2048), "text_encoder": clip(768), "tokenizer": tokenizer(), **second}


def transformer(class_name, **settings):
    return lambda: {"transformer": getattr(diffusers, class_name)(**settings)}


def sd3(heads):
    sizes = {"num_attention_heads": heads, "caption_projection_dim": 64 * heads}
    return transformer("SD3Transformer2DModel", num_layers=2, **sizes)


def flux():
    return {
        "transformer": diffusers.FluxTransformer2DModel(num_layers=2, num_single_layers=2),
        "text_encoder": clip(768),
    }


# By family, the pipeline's class and what makes its models.
PIPELINES = {
    "SD1": ("StableDiffusionPipeline", lambda: stable_diffusion(768)),
    "SD2": ("StableDiffusionPipeline", lambda: stable_diffusion(1024)),
    "SDXL": ("StableDiffusionXLPipeline", sdxl),
    "SD3": ("StableDiffusion3Pipeline", sd3(heads=24)),
    "SD3.5 Large": ("StableDiffusion3Pipeline", sd3(heads=38)),
    "Flux.1": ("FluxPipeline", flux),
    "Chroma": ("ChromaPipeline", transformer("ChromaTransformer2DModel", num_layers=2, num_single_layers=2)),
    "Flux.2": (
        "Flux2Pipeline",
        transformer("Flux2Transformer2DModel", num_layers=2, num_single_layers=2, num_attention_heads=24),
    ),
    "HunyuanVideo": (
        "HunyuanVideoPipeline",
        transformer("HunyuanVideoTransformer3DModel", num_layers=2, num_single_layers=2),
    ),
    "Qwen-Image": ("QwenImagePipeline", transformer("QwenImageTransformer2DModel", num_layers=2)),
    "LTX-Video": ("LTXPipeline", transformer("LTXVideoTransformer3DModel", num_layers=2)),
    "Wan": ("WanPipeline", transformer("WanTransformer3DModel", num_layers=2, num_attention_heads=12)),
    "Z-Image": ("ZImagePipeline", transformer("ZImageTransformer2DModel", n_layers=2, n_refiner_layers=0)),
}


@pytest.fixture
def make_pipeline(monkeypatch):
    """The pipeline takes the place of the download."""

    def make(family):
        class_name, make_models = PIPELINES[family]
        with torch.device("meta"):
            models = make_models()
        for model in models.values():
            if isinstance(model, torch.nn.Module):
                model.to_empty(device="cpu")
        pipeline_class = getattr(diffusers, class_name)
        parameters = inspect.signature(pipeline_class).parameters.values()
        absent = {parameter.name: None for parameter in parameters if parameter.default is parameter.empty}
        pipeline = pipeline_class(**absent | models)
        monkeypatch.setattr(diffusers.DiffusionPipeline, "from_pretrained", lambda name: pipeline)
        return pipeline

    return make


def layers_of(pipeline):
    """The shape of each linear layer and convolution in a block, by the name that diffusers gives it."""
    return {
        f"{component}.{name}": layer.weight.shape
        for component, model in pipeline.components.items()
        if isinstance(model, torch.nn.Module)
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d)
        and re.match(r"\w*(blocks?|layers)\.|(text_model\.)?encoder\.", name)
    }


def renamed(layers, *replacements):
    for old, new in replacements:
        layers = {re.sub(old, new, name): shape for name, shape in layers.items()}
    return layers


def with_kohyas_names(layers):
    return renamed(
        layers,
        (r"^(unet|transformer)\.", "lora_unet."),
        (r"^text_encoder\.(text_model\.)?", "lora_te1.text_model."),
        (r"^text_encoder_2\.", "lora_te2."),
        (r"\.", "_"),
    )


def with_one_text_encoder(layers):
    return renamed(layers, ("^lora_te1_", "lora_te_"))


def with_comfy_uis_names(layers):
    return renamed(layers, (r"^transformer\.", "diffusion_model."))


def only_the_unet(layers):
    return {name: shape for name, shape in layers.items() if name.startswith("unet.")}


def original_sdxl(layers):
    return renamed(
        layers,
        (r"down_blocks\.0\.attentions\.0", "input_blocks.1.1"),
        (r"down_blocks\.0\.resnets\.0", "input_blocks.1.0"),
        (r"down_blocks\.0\.downsamplers\.0\.conv", "input_blocks.2.0.op"),
        (r"down_blocks\.1\.resnets\.0", "input_blocks.3.0"),
        (r"mid_block\.resnets\.0", "middle_block.0"),
        (r"mid_block\.attentions\.0", "middle_block.1"),
        (r"mid_block\.resnets\.1", "middle_block.2"),
        (r"up_blocks\.0\.resnets\.(\d)", r"output_blocks.\1.0"),
        (r"up_blocks\.0\.upsamplers\.0", "output_blocks.1.2"),
        (r"up_blocks\.1\.resnets\.0", "output_blocks.2.0"),
        (r"up_blocks\.1\.attentions\.0", "output_blocks.2.1"),
        (r"up_blocks\.1\.resnets\.1", "output_blocks.3.0"),
        (r"up_blocks\.1\.attentions\.1", "output_blocks.3.1"),
        ("conv1", "in_layers.2"),
        ("conv2", "out_layers.3"),
        ("time_emb_proj", "emb_layers.1"),
        ("conv_shortcut", "skip_connection"),
    )


def with_the_names_of_transformers_4(layers):
    return renamed(layers, (r"^text_encoder\.encoder", "text_encoder.text_model.encoder"))


def original_flux(layers):
    """It fuses the query, key and value, so its layers are listed in multiples of the width."""
    double = {"attn.qkv": (3, 1), "attn.proj": (1, 1), "mlp.0": (4, 1), "mlp.2": (1, 4), "mod.lin": (6, 1)}
    single = {"linear1": (7, 1), "linear2": (1, 5), "modulation.lin": (3, 1)}
    multiples = {}
    for block in range(2):
        for stream in ("img", "txt"):
            multiples |= {f"double_blocks.{block}.{stream}_{name}": shape for name, shape in double.items()}
        multiples |= {f"single_blocks.{block}.{name}": shape for name, shape in single.items()}
    text = {name: shape for name, shape in layers.items() if name.startswith("text_encoder.")}
    return text | {
        f"transformer.{name}": (3072 * rows, 3072 * columns) for name, (rows, columns) in multiples.items()
    }


def original_wan(layers):
    return renamed(
        layers,
        ("attn1", "self_attn"),
        ("attn2", "cross_attn"),
        (r"to_out\.0", "o"),
        ("to_", ""),
        (r"net\.0\.proj", "0"),
        (r"net\.2", "2"),
    )


def only_the_transformer(layers):
    return {name: shape for name, shape in layers.items() if name.startswith("transformer.")}


# A family, the steps from diffusers' names to the file's, and the tensors of each layer.
FORMS = [
    *((family, [], PEFT) for family in PIPELINES if family != "Flux.1"),
    ("Flux.1", [only_the_transformer], PEFT),
    ("SDXL", [with_the_names_of_transformers_4], PEFT),
    *((family, [only_the_unet], OLD) for family in ("SD1", "SDXL")),
    *((family, [with_kohyas_names, with_one_text_encoder], KOHYA) for family in ("SD1", "SD2")),
    *((family, [with_kohyas_names], KOHYA) for family in ("SDXL", "Qwen-Image")),
    ("SDXL", [original_sdxl, with_kohyas_names], KOHYA),
    ("Flux.1", [original_flux, with_kohyas_names], KOHYA),
    *((family, [with_comfy_uis_names], PEFT) for family in ("Qwen-Image", "Z-Image")),
    ("Wan", [original_wan, with_comfy_uis_names], PEFT),
]
# Trainers let their users choose layers. These match the names that are left out.
CHOICES = {"all layers": "^$", "only attention": r"^(?!.*att)|^lora_te|^text_enc", "no first block": r"^\D*0[._]"}


def write_lora(layers, parts, family):
    """Gives the numbers that its factors are filled with."""
    tensors, numbers = {}, set()
    for name, (rows, columns, *kernel) in layers.items():
        shapes = [(RANK, columns, *kernel), (rows, RANK, *(1 for _ in kernel))]
        for part, shape in zip(parts, shapes, strict=False):
            number = len(numbers) + 1.0
            tensors[f"{name}.{part}"] = torch.full(shape, number)
            numbers.add(number)
        if "alpha" in parts:
            tensors[f"{name}.alpha"] = torch.tensor(float(RANK))
    save_file(tensors, "style.safetensors", {"ss_base_model_version": family})
    return numbers


def numbers_in(pipeline):
    models = [model for model in pipeline.components.values() if isinstance(model, torch.nn.Module)]
    factors = [value for model in models for name, value in model.named_parameters() if "lora_" in name]
    return {factor.flatten()[0].item() for factor in factors}


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize(("family", "steps", "parts"), FORMS)
def test_a_lora_is_loaded_whole(make_pipeline, paste, family, steps, parts, choice):
    layers = layers_of(make_pipeline(family))
    for step in steps:
        layers = step(layers)
    layers = {name: shape for name, shape in layers.items() if not re.search(CHOICES[choice], name)}
    numbers = write_lora(layers, parts, family)
    assert numbers_in(paste("style.safetensors")["pipeline"]) == numbers


def test_kohyas_wan_with_every_layer(make_pipeline, paste):
    layers = with_kohyas_names(original_wan(layers_of(make_pipeline("Wan"))))
    numbers = write_lora(layers, KOHYA, "Wan")
    assert numbers_in(paste("style.safetensors")["pipeline"]) == numbers


def vectors_for(token, tokenizer, encoder):
    ids = tokenizer.convert_tokens_to_ids([token, f"{token}_1"])
    return encoder.get_input_embeddings().weight[ids]


def ready_to_grow(pipeline):
    """The new rows of a token embedding are drawn from the spread of the old ones, so those need values."""
    for name, model in pipeline.components.items():
        if name.startswith("text_encoder"):
            torch.nn.init.normal_(model.get_input_embeddings().weight)


@pytest.mark.parametrize(("family", "width"), [("SD1", 768), ("SD2", 1024)])
@pytest.mark.parametrize("name", ["fox.safetensors", "learned_embeds.safetensors", "learned_embeds.bin", "fox.pt"])
def test_an_embedding_becomes_a_token(make_pipeline, paste, family, width, name):
    ready_to_grow(make_pipeline(family))
    vectors = torch.randn(2, width)
    contents = {
        "fox.safetensors": {"emb_params": vectors},
        "fox.pt": {"string_to_param": {"*": vectors}, "string_to_token": {"*": torch.tensor(265)}, "name": "fox"},
    }
    save = save_file if name.endswith(".safetensors") else torch.save
    save(contents.get(name, {"<fox>": vectors}), name)
    pipeline = paste(name)["pipeline"]
    assert torch.equal(vectors_for("<fox>", pipeline.tokenizer, pipeline.text_encoder), vectors)


def test_an_sdxl_embedding_reaches_both_encoders(make_pipeline, paste):
    pipeline = make_pipeline("SDXL")
    ready_to_grow(pipeline)
    vectors = {"clip_l": torch.randn(2, 768), "clip_g": torch.randn(2, 1280)}
    save_file(vectors, "fox.safetensors")
    paste("fox.safetensors")
    assert torch.equal(vectors_for("<fox>", pipeline.tokenizer, pipeline.text_encoder), vectors["clip_l"])
    assert torch.equal(vectors_for("<fox>", pipeline.tokenizer_2, pipeline.text_encoder_2), vectors["clip_g"])


def test_from_a_folder_of_a_repository(make_pipeline, paste, publish):
    pipeline = make_pipeline("SDXL")
    numbers = write_lora(only_the_unet(layers_of(pipeline)), PEFT, "SDXL")
    Path("loras").mkdir()
    Path("style.safetensors").rename("loras/style.safetensors")
    assert numbers_in(paste(publish("loras", to="loras"), "--repo", "jo/adapters")["pipeline"]) == numbers


@pytest.mark.parametrize(
    ("family", "widths"), [("SD1", {"emb_params": 768}), ("SDXL", {"clip_l": 768, "clip_g": 1280})]
)
def test_an_embedding_from_a_repository(make_pipeline, paste, publish, family, widths):
    pipeline = make_pipeline(family)
    ready_to_grow(pipeline)
    Path("embeddings").mkdir()
    save_file({name: torch.ones(2, width) for name, width in widths.items()}, "embeddings/fox.safetensors")
    paste(publish("embeddings", to="embeddings"), "--repo", "jo/adapters")
    assert torch.equal(vectors_for("<fox>", pipeline.tokenizer, pipeline.text_encoder), torch.ones(2, 768))
