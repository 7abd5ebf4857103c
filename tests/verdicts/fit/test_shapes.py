import pytest

from helpers.fit_layouts import blocks, clip, llama, llama_blocks, lora, weights

LAYER = "model.layers.0.mlp.up_proj"
# Each was made for 32 outputs and 16 inputs.
LINEAR = {
    "LoHa": {"hada_w1_a": (32, 2), "hada_w1_b": (2, 16), "hada_w2_a": (32, 2), "hada_w2_b": (2, 16)},
    "LoKr": {"lokr_w1": (4, 2), "lokr_w2": (8, 8)},
    "factored LoKr": {"lokr_w1_a": (4, 1), "lokr_w1_b": (1, 2), "lokr_w2_a": (8, 2), "lokr_w2_b": (2, 8)},
    "MLX": {"lora_a": (16, 2), "lora_b": (2, 32)},
    "GLoRA": {"a1.weight": (16, 2), "a2.weight": (2, 16), "b1.weight": (32, 2), "b2.weight": (2, 16)},
    "PEFT's IA3": {"ia3_l": (1, 16)},
    "LyCORIS's IA3": {"weight": (16,), "on_input": ()},
    "PEFT's OFT": {"oft_R.weight": (4, 6)},
    "LyCORIS's OFT": {"oft_blocks": (8, 4, 4)},
    "BOFT": {"boft_R": (1, 4, 4, 4), "boft_s": (32, 1)},
    "Full": {"diff": (32, 16)},
}
CONVOLUTIONS = {
    "LoCon": {"lora_down.weight": (2, 16, 3, 3), "lora_up.weight": (32, 2, 1, 1)},
    "Tucker": {"lora_down.weight": (2, 16, 1, 1), "lora_mid.weight": (2, 2, 3, 3), "lora_up.weight": (32, 2, 1, 1)},
    "LoHa": {"hada_w1_a": (32, 2), "hada_w1_b": (2, 144)},
    "Tucker LoHa": {"hada_w1_a": (2, 32), "hada_w1_b": (2, 16), "hada_t1": (2, 2, 3, 3)},
    "LoKr": {"lokr_w1": (4, 2), "lokr_w2": (8, 8, 3, 3)},
}
# Each holds 64 outputs and 128 inputs.
PACKED = {
    "GPTQ": {"qweight": ("I32", 16, 64), "qzeros": ("I32", 1, 8), "scales": (1, 64), "g_idx": ("I32", 128)},
    "AWQ": {"qweight": ("I32", 128, 8), "qzeros": ("I32", 1, 8), "scales": (1, 64)},
    "FP8": {"weight": ("F8_E4M3", 64, 128), "weight_scale": ()},
    "NVFP4": {"weight_packed": ("U8", 64, 64), "weight_scale": ("F8_E4M3", 64, 8)},
    "EXL3": {"trellis": ("I16", 8, 4, 64), "suh": (128,), "svh": (64,)},
    "MLX with no config": {"weight": ("U32", 64, 16), "scales": (64, 2), "biases": (64, 2)},
    "bitsandbytes": {"weight": ("U8", 4096, 1), "weight.absmax": (128,), "weight.quant_map": (16,)},
}


def under(module, parts):
    return {f"{module}.{part}": shape for part, shape in parts.items()}


@pytest.mark.parametrize("algorithm", LINEAR)
def test_each_algorithm_shows_its_layers_shape(fit, algorithm):
    adapter = under(LAYER, LINEAR[algorithm])
    assert fit(adapter, weights({LAYER: (32, 16)})).verdict == "fits"
    assert fit(adapter, weights({LAYER: (48, 24)})).verdict == "no"


@pytest.mark.parametrize("algorithm", CONVOLUTIONS)
def test_a_kernel_counts(fit, algorithm):
    adapter = under("lora_unet_conv_in", CONVOLUTIONS[algorithm])
    assert fit(adapter, weights({"conv_in": (32, 16, 3, 3)})).verdict == "fits"
    assert fit(adapter, weights({"conv_in": (32, 16, 1, 1)})).verdict == "no"


@pytest.mark.parametrize("scheme", PACKED)
def test_a_packed_base_is_compared_as_it_is_loaded(fit, scheme):
    base = under(LAYER, PACKED[scheme])
    result = fit(lora({LAYER: (64, 128)}), base)
    assert result.verdict == "fits"
    assert ("by number of weights" in result.remarks[0]) == (scheme == "bitsandbytes")
    assert fit(lora({LAYER: (32, 128)}), base).verdict == "no"
    assert scheme == "bitsandbytes" or fit(lora({LAYER: (128, 64)}), base).verdict == "no"


def test_an_unknown_packing_is_no_mismatch(fit):
    base = under(LAYER, {"weight": ("U8", 7, 9), "scale": (7,)})
    assert fit(lora({LAYER: (64, 128)}), base).verdict == "unknown"


def test_gpt2_stores_inputs_first_and_its_imitators_do_not(fit):
    layers = blocks("transformer.h", 2, {"attn.c_attn": (48, 16), "mlp.c_fc": (64, 16), "mlp.c_proj": (16, 64)})
    stored = {name.removeprefix("transformer."): shape[::-1] for name, shape in layers.items()}
    assert fit(lora(layers), weights(stored)).verdict == "fits"
    assert fit(lora(layers), weights(layers)).verdict == "fits"
    assert fit(lora({"transformer.h.0.mlp.c_fc": (16, 64)}), weights(stored)).verdict == "no"


def test_a_tied_head_is_the_embedding(fit, write):
    adapter = lora({**llama_blocks(), "lm_head": (100, 64)})
    assert fit(adapter, llama()).verdict == "fits"
    assert fit(adapter, write(llama(), config={"tie_word_embeddings": False})).verdict == "partial"


def test_whispers_head_is_its_decoders_embedding(fit):
    layers = {f"model.{half}.layers.{n}.fc1": (32, 16) for half in ("encoder", "decoder") for n in range(2)}
    base = weights(layers | {"model.decoder.embed_tokens": (100, 16)})
    assert fit(lora({"proj_out": (100, 16)}), base).verdict == "fits"


@pytest.mark.parametrize(
    "embedding", [{"weight": (102, 64)}, {"lora_embedding_A": (2, 102), "lora_embedding_B": (64, 2)}]
)
def test_added_tokens_are_named_as_the_cause(fit, embedding):
    adapter = lora(llama_blocks()) | under("base_model.model.model.embed_tokens", embedding)
    assert fit(adapter, llama(vocabulary=102)).verdict == "fits"
    assert fit(adapter, llama()).reason == "made for a vocabulary of 102 tokens, and this model has 100"


def test_an_adapter_may_bring_its_own_classifier(fit):
    adapter = lora(llama_blocks()) | {"base_model.model.score.weight": (3, 64)}
    assert fit(adapter, llama()).verdict == "fits"
    assert fit(adapter, llama() | {"score.weight": (2, 64)}).verdict == "fits"


def test_a_textual_inversion_needs_an_embedding_of_its_width(fit):
    assert fit({"emb_params": (3, 16)}, weights(clip(16))).verdict == "fits"
    assert fit({"emb_params": (3, 16)}, weights(clip(32))).reason == "made for width 16, and this model has 32"
    assert fit({"emb_params": (3, 16)}, weights({"conv_in": (8, 4)})).verdict == "unknown"


@pytest.mark.parametrize("parts", [{"lora_A.weight": (2, 16)}, {"lora_A.weight": (), "lora_B.weight": ()}])
def test_damaged_factors_prove_nothing(fit, parts):
    assert fit(under(LAYER, parts), weights({LAYER: (32, 16)})).verdict == "unknown"


def test_a_ternary_base_packs_rows_and_is_compared_by_number_of_weights(fit, write):
    shapes = under(LAYER, {"weight": ("U8", 16, 128), "weight_scale": (1,)})
    base = write(shapes, config={"quantization_config": {"quant_method": "bitnet"}})
    assert fit(lora({LAYER: (64, 128)}), base).verdict == "fits"
    assert fit(lora({LAYER: (16, 128)}), base).verdict == "no"
