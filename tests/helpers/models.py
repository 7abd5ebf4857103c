"""Small models of every kind, for the properties that must hold of them all."""

from typing import NamedTuple

from helpers import fit_layouts, layouts
from helpers.builders import write_layout
from helpers.fit_layouts import blocks, lora, weights
from helpers.zoo import ZOO


class Model(NamedTuple):
    shapes: dict
    config: dict | None = None

    def write(self, folder, shapes=None):
        configs = {"config": self.config} if self.config else {}
        return write_layout(folder / "model.safetensors", shapes or self.shapes, **configs)


def _under(prefix, shapes):
    return {prefix + name: shape for name, shape in shapes.items()}


def _packed(parts, **settings):
    """A language model whose projections are each stored as `parts(outputs, inputs)`."""
    shapes = {}
    for name, shape in layouts.language_model(2).items():
        is_packed = name.endswith("_proj.weight")
        shapes |= _under(name.removesuffix("weight"), parts(*shape)) if is_packed else {name: shape}
    return Model(shapes, layouts.config(2, **settings))


def _gptq(outputs, inputs):
    return {"qweight": ("I32", inputs // 8, outputs), "qzeros": ("I32", 1, outputs // 8), "scales": (1, outputs)}


def _nf4(outputs, inputs):
    state = {"weight.absmax": (outputs * inputs // 64,), "weight.quant_state.bitsandbytes__nf4": ("U8", 80)}
    return {"weight": ("U8", outputs * inputs // 2, 1), **state}


def _fp8(outputs, inputs):
    return {"weight": ("F8_E4M3", outputs, inputs), "weight_scale_inv": (1, 1)}


def _mlx(outputs, inputs):
    groups = (outputs, inputs // 32)
    return {"weight": ("U32", outputs, inputs // 8), "scales": groups, "biases": groups}


def _vit_for(class_name, head):
    shapes = {name: shape for name, shape in ZOO["timm-vit"].shapes.items() if not name.startswith("head.")}
    return Model(shapes | weights(head), {"architectures": [class_name]})


def _bert_for(class_name, head):
    shapes = {name: shape for name, shape in ZOO["bert"].shapes.items() if name.startswith("bert.")}
    return Model(shapes | weights(head), {"model_type": "bert", "architectures": [class_name]})


def _focalnet():
    block = {"norm1": (16,), "norm2": (16,), "mlp.fc1": (64, 16), "mlp.fc2": (16, 64)}
    modulation = {"projection_in": (35, 16), "projection_context": (16, 16, 1, 1), "projection_out": (16, 16)}
    block |= _under("modulation.", modulation | {f"focal_layers.{n}.0": (16, 1, 3, 3) for n in range(2)})
    layers = {"embeddings.patch_embeddings.projection": (16, 3, 4, 4), "layernorm": (16,)}
    for stage in range(2):
        layers |= blocks(f"encoder.stages.{stage}.layers", 2, block)
    config = {"model_type": "focalnet", "architectures": ["FocalNetForImageClassification"], "image_size": 32}
    return Model(weights(layers, "focalnet.") | {"classifier.weight": (10, 16)}, config)


_TIME = weights({"time_embedding.linear_1": (32, 32), "time_embedding.linear_2": (32, 32)}, "model.")
_FLUX = blocks("single_transformer_blocks", 2, {"attn.to_q": (3072, 3072), "proj_mlp": (12288, 3072)})
_WAN = blocks("blocks", 2, {"self_attn.q": (1536, 1536), "ffn.0": (8960, 1536)})
_KOHYA = lora(fit_layouts.unet(768), "lora_unet_") | lora(
    {"text_model.encoder.layers.0.mlp.fc1": (8, 768)}, "lora_te_"
)
_LOHA = {"hada_w1_a": (32, 2), "hada_w1_b": (2, 768), "hada_w2_a": (32, 2), "hada_w2_b": (2, 768)}
_VAE = weights({"encoder.conv_in": (8, 3, 3, 3), "decoder.conv_in": (8, 4, 3, 3), "decoder.conv_out": (3, 8, 3, 3)})
_IP_ADAPTER = {f"ip_adapter.{number}.to_{side}_ip": (320, 768) for number in (1, 3, 5) for side in "kv"}
_RESAMPLER = blocks("image_proj.layers", 2, {"0.to_q": (768, 768), "0.to_kv": (1536, 768), "0.to_out": (768, 768)})

MODELS = {
    **{name: Model(specimen.shapes, specimen.config) for name, specimen in ZOO.items()},
    "bare hybrid with experts": Model(layouts.language_model(3, with_experts=[1], linear=[2])),
    "bare multimodal": Model(layouts.language_model(2, prefix="language_model.model") | layouts.vision_tower()),
    "bare detector": Model(layouts.detector()),
    "bare resnet": Model(layouts.resnet()),
    "reward model": _bert_for("BertForSequenceClassification", {"classifier": (1, 32)}),
    "answerer": _bert_for("BertForQuestionAnswering", {"qa_outputs": (2, 32)}),
    "streaming speech": Model(ZOO["whisper"].shapes | _TIME, ZOO["whisper"].config),
    "focalnet": _focalnet(),
    "depth": _vit_for("DPTForDepthEstimation", {"head.conv1": (16, 32, 3, 3), "head.conv2": (1, 16, 1, 1)}),
    "segmenter": _vit_for("BeitForSemanticSegmentation", {"classifier": (10, 32, 1, 1)}),
    "pipeline": Model(_under("model.diffusion_model.", ZOO["unet"].shapes) | _under("first_stage_model.", _VAE)),
    "gptq": _packed(_gptq, quantization_config={"quant_method": "gptq"}),
    "bitsandbytes": _packed(_nf4, quantization_config={"quant_method": "bitsandbytes"}),
    "fp8": _packed(_fp8, quantization_config={"quant_method": "fp8"}),
    "mlx": _packed(_mlx, quantization={"bits": 4, "group_size": 32}),
    "peft lora": Model(lora(fit_layouts.llama_blocks())),
    "kohya lora": Model(_KOHYA),
    "diffusers lora": Model(lora(_FLUX, "transformer.")),
    "comfyui lora": Model(lora(_WAN, "diffusion_model.")),
    "loha": Model(_under("lora_unet_mid_block_attentions_0_transformer_blocks_0_attn2_to_k.", _LOHA)),
    "ip-adapter": Model(weights(_IP_ADAPTER | {"image_proj.proj": (3072, 1024)})),
    "ip-adapter plus": Model(weights(_IP_ADAPTER | _RESAMPLER | {"image_proj.proj_in": (768, 1280)})),
}
