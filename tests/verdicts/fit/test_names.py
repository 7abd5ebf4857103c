from pathlib import Path

import pytest

from helpers.builders import ones, write_gguf, write_layout
from helpers.fit_layouts import blocks, clip, llama, llama_blocks, lora, unet, weights

PAIRS = [line for line in Path(__file__).with_name("pairs.txt").read_text().splitlines() if line[0] != "#"]
LLAMA_CPP = {"attn_q": (96, 64), "attn_k": (16, 64), "attn_v": (16, 64), "attn_output": (64, 96)}
LLAMA_CPP |= {"ffn_gate": (128, 64), "ffn_up": (128, 64), "ffn_down": (64, 128)}


def layers_in(text):
    return {name: (int(rows), int(columns)) for name, rows, columns in map(str.split, text.split(","))}


def gguf_base(path, layers, architecture="llama"):
    tensors = {name: ones(*shape) for name, shape in weights({"token_embd": (100, 64), **layers}).items()}
    return write_gguf(path / "base.gguf", tensors, architecture=architecture)


def gguf_lora(path, layers, extra=(), architecture="llama"):
    tensors = dict(extra)
    for name, (*experts, outputs, inputs) in layers.items():
        tensors[f"{name}.weight.lora_a"] = ones(*experts, 2, inputs)
        tensors[f"{name}.weight.lora_b"] = ones(*experts, outputs, 2)
    return write_gguf(path / "lora.gguf", tensors, {"general.type": "adapter"}, architecture=architecture)


@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: pair.split()[0])
def test_either_naming_fits_the_other(fit, pair):
    first, second = map(layers_in, pair.split("="))
    for adapted, base in ((first, second), (second, first)):
        prefix = "lora_te_" if "text_model" in pair else "lora_unet_"
        result = fit(lora(adapted, prefix), weights(base))
        assert (result.verdict, result.needs_converting) == ("fits", True)
        taller = {name: (rows + 8, columns) for name, (rows, columns) in adapted.items()}
        assert len(fit(lora(taller, prefix), weights(base)).mismatched) == len(adapted)


@pytest.mark.parametrize(
    "prefix", ["lora_unet_", "lora_transformer_", "lycoris_", "transformer.", "diffusion_model.", "unet.", ""]
)
@pytest.mark.parametrize("stack", ["transformer_blocks", "blocks"])
def test_a_prefix_needs_no_converting(fit, prefix, stack):
    layers = blocks(stack, 2, {"attn1.to_q": (32, 32)})
    result = fit(lora(layers, prefix), weights(layers, "model.diffusion_model."))
    assert (result.verdict, result.needs_converting) == ("fits", False)


def test_attention_processors(fit):
    old = {"mid_block.attn1.processor.to_out_lora.down.weight": (2, 32)}
    old |= {"mid_block.attn1.processor.to_out_lora.up.weight": (32, 2)}
    assert fit(old, weights({"mid_block.attn1.to_out.0": (32, 32)})).verdict == "fits"
    xlabs = {"double_blocks.0.processor.qkv_lora2.down.weight": (2, 32)}
    xlabs |= {"double_blocks.0.processor.qkv_lora2.up.weight": (96, 2)}
    assert fit(xlabs, weights({"double_blocks.0.txt_attn.qkv": (96, 32)})).verdict == "fits"


@pytest.mark.parametrize(
    ("adapted", "stored"),
    [
        ("model.language_model.layers", "language_model.model.layers"),
        ("model.vision_tower.encoder.layers", "vision_tower.vision_model.encoder.layers"),
        ("bert.encoder.layer", "encoder.layer"),
        ("encoder.layer", "bert.encoder.layer"),
    ],
)
def test_the_class_that_held_the_model_does_not_matter(fit, adapted, stored):
    layer = {"self_attn.q_proj": (8, 8)}
    assert fit(lora(blocks(adapted, 2, layer)), weights(blocks(stored, 2, layer))).verdict == "fits"


def test_separate_and_fused_attention_with_few_key_heads(fit):
    fused = {"self_attn.qkv_proj": (128, 64), "self_attn.o_proj": (64, 96), "mlp.gate_up_proj": (256, 64)}
    fused = blocks("model.layers", 2, fused | {"mlp.down_proj": (64, 128)})
    result = fit(lora(llama_blocks()), weights(fused))
    assert result.verdict == "fits"
    assert result.remarks[1].startswith("10 of 14 modules need splitting or joining")
    assert fit(lora(fused), llama()).verdict == "fits"
    assert len(fit(lora(llama_blocks(keys=32)), weights(fused)).mismatched) == 4


def test_peft_and_llama_cpp_names_meet(fit, tmp_path):
    layers = blocks("blk", 2, LLAMA_CPP)
    base = gguf_base(tmp_path, layers)
    assert "convert_lora_to_gguf.py" in fit(lora(llama_blocks()), base).remarks[0]
    assert fit(lora(llama_blocks(width=32)), base).reason == "made for width 32, and this model has 64"
    embedding = {"token_embd.weight.lora_a": ones(100, 2), "token_embd.weight.lora_b": ones(64, 2)}
    adapter = gguf_lora(tmp_path, layers, embedding)
    own, other = fit(adapter, base), fit(adapter, llama())
    assert (own.verdict, own.matched, own.needs_converting) == ("fits", 15, False)
    assert (other.verdict, other.matched, other.needs_converting) == ("fits", 15, True)


def test_llama_cpp_refuses_another_architecture(fit, tmp_path):
    layers = blocks("blk", 2, LLAMA_CPP)
    result = fit(gguf_lora(tmp_path, layers), gguf_base(tmp_path, layers, architecture="qwen2"))
    assert (result.verdict, result.reason) == ("no", "made for Llama, and this model is Qwen2")


def test_a_diffusion_model_keeps_its_names_in_gguf(fit, tmp_path):
    base = write_gguf(tmp_path / "f.gguf", {"single_blocks.0.linear2.weight": ones(32, 160)}, architecture="flux")
    result = fit(lora({"single_blocks.0.linear2": (32, 160)}, "lora_unet_"), base)
    assert (result.verdict, result.needs_converting) == ("fits", False)


def experts(count):
    layers = {"gate_proj": (24, 64), "up_proj": (24, 64), "down_proj": (64, 24)}
    return blocks("model.layers.0.mlp.experts", count, layers) | {"model.layers.0.mlp.gate": (count, 64)}


def test_separate_and_stacked_experts(fit, tmp_path):
    stacked = {"blk.0.ffn_up_exps": (4, 24, 64), "blk.0.ffn_gate_exps": (4, 24, 64)}
    stacked |= {"blk.0.ffn_down_exps": (4, 64, 24), "blk.0.ffn_gate_inp": (4, 64)}
    assert fit(lora(experts(4)), gguf_base(tmp_path, stacked)).verdict == "fits"
    assert len(fit(lora(experts(5)), tmp_path / "base.gguf").missing) == 3
    adapter = gguf_lora(tmp_path, stacked)
    assert fit(adapter, weights(experts(4))).verdict == "fits"
    assert fit(adapter, weights(experts(8))).reason == "made for 4 experts, and this model has 8"


def test_peft_on_fused_experts(fit, write):
    module = "base_model.model.model.layers.0.mlp.experts"
    config = {"peft_type": "LORA", "r": 2, "target_parameters": ["mlp.experts.gate_up_proj"]}
    factors = {f"{module}.lora_A.weight": (8, 64), f"{module}.lora_B.weight": (48, 8)}
    adapter = write(factors, "adapter_model.safetensors", adapter_config=config)
    transposed = {
        "model.layers.0.mlp.experts.gate_up_proj": (4, 64, 48),
        "model.layers.0.mlp.router.weight": (4, 64),
    }
    for base in (weights(experts(4)), transposed):
        result = fit(adapter, base)
        assert (result.verdict, result.needs_converting) == ("fits", False)
    assert fit(adapter, weights(experts(2))).verdict == "no"


@pytest.mark.parametrize("adapted", ["mlp.gate", "block_sparse_moe.gate", "mlp.router"])
def test_a_router_is_found_under_the_name_that_transformers_gives_it(fit, tmp_path, adapted):
    def mixtral(count):
        return weights({name.replace("mlp", "block_sparse_moe"): shape for name, shape in experts(count).items()})

    adapter = lora({f"model.layers.0.{adapted}": (4, 64)})
    result = fit(adapter, mixtral(4))
    assert (result.verdict, result.needs_converting) == ("fits", False)
    assert fit(adapter, mixtral(8)).verdict == "no"
    converted = {"blk.0.ffn_up_exps": (4, 24, 64), "blk.0.ffn_gate_inp": (4, 64)}
    assert fit(adapter, gguf_base(tmp_path, converted)).verdict == "fits"


def test_a_dense_networks_gate_is_no_router(fit):
    assert fit(lora({"model.layers.0.mlp.gate_proj": (4, 64)}), weights(experts(4))).matched == 0


@pytest.fixture
def pipeline(tmp_path):
    parts = {"unet": unet(48), "text_encoder": clip(16), "text_encoder_2": clip(32)}
    for folder, layers in parts.items():
        for name in ("model.safetensors", "model.fp16.safetensors"):
            write_layout(tmp_path / "pipeline" / folder / name, weights(layers))
    write_layout(tmp_path / "pipeline" / "example-lora.safetensors", lora(unet(48), "lora_unet_"))
    return tmp_path / "pipeline"


def test_a_pipelines_folder_is_one_base(fit, pipeline):
    adapter = lora(unet(48), "lora_unet_") | lora(clip(16), "lora_te1_") | lora(clip(32), "lora_te2_")
    result = fit(adapter, pipeline)
    assert (result.verdict, result.matched) == ("fits", 8)
    assert sorted(name.split("/")[0] for name in result.base_files) == ["text_encoder", "text_encoder_2", "unet"]
    assert fit(adapter, pipeline / "unet").reason.endswith("no target: text encoder 1 and text encoder 2")


def test_a_variant_is_not_a_further_text_encoder(fit, pipeline):
    adapter = lora(clip(16), "lora_te1_") | lora(clip(16), "lora_te2_")
    assert fit(adapter, pipeline).reason == "made for width 16, and this model has 32"


def test_a_text_encoder_is_found_under_another_number(fit, pipeline):
    assert fit(lora(clip(32), "lora_te3_"), pipeline).verdict == "fits"


def test_a_unets_steps_are_counted_in_the_base(fit):
    base = {"down_blocks.0.resnets.0.conv1": (8, 8, 3, 3), "down_blocks.1.resnets.0.conv1": (16, 8, 3, 3)}
    assert fit(lora({"input_blocks.3.0.in_layers.2": (16, 8, 3, 3)}, "lora_unet_"), weights(base)).verdict == "fits"
