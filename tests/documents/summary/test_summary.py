import json

import pytest

from helpers import layouts
from helpers.builders import document, ones, write_gguf, write_layout

VOCODER = {"dec.conv_pre.weight": (16, 8, 7), "dec.ups.0.weight": (16, 8, 4), "dec.conv_post.weight": (1, 8, 7)}


def summary(tmp_path, shapes, **configs):
    return document(write_layout(tmp_path / "model.safetensors", shapes, **configs))["summary"]


def test_a_language_model_in_four_sentences(tmp_path):
    assert summary(tmp_path, layouts.language_model(4), config=layouts.config(4)) == (
        "This model generates text. "
        "It is a decoder-only language model with 228K parameters and a context of 2,048 tokens. "
        "It has 4 blocks of width 64, with grouped-query attention (8 query heads, 2 key-value heads) "
        "and a gated feed-forward network. "
        "It is stored as safetensors in F16, and takes 446.12 KiB."
    )


def test_what_only_a_config_tells_is_left_out_without_one(tmp_path):
    text = summary(tmp_path, layouts.language_model(4))
    assert "4 blocks of width 64" in text
    assert not any(word in text for word in ("heads", "context", "tied", "unknown", "None"))


@pytest.mark.parametrize(
    ("shapes", "config", "clauses"),
    [
        (
            layouts.language_model(4, with_experts=(1, 2, 3)),
            layouts.config(4, num_local_experts=4, num_experts_per_tok=2),
            ["mixture-of-experts", "active for each token", "4 experts (2 used for each token) in 3 of them"],
        ),
        (
            layouts.language_model(4, linear=(0, 1, 2)),
            layouts.config(4, layer_types=["linear_attention"] * 3 + ["full_attention"]),
            ["a hybrid language model", "linear attention in 3 of them"],
        ),
        (
            layouts.language_model(4),
            layouts.config(4, sliding_window=512, layer_types=["sliding_attention", "full_attention"] * 2),
            ["a sliding window of 512 tokens in 2 of them"],
        ),
        (
            layouts.language_model(4, prefix="language_model.model") | layouts.vision_tower(),
            layouts.config(4),
            ["a multimodal language model", "Its language model has 4 blocks", "including a vision tower"],
        ),
        (layouts.detector(), {}, ["an encoder-decoder object detector", "2 encoder blocks and 3 decoder blocks"]),
        (layouts.resnet(), {}, ["a convolutional network", "3 stages of 2 blocks each"]),
        (layouts.vision_tower(), {}, ["a vision transformer"]),
        (VOCODER, {}, ["an audio generator"]),
        (VOCODER | layouts.language_model(2), {}, ["turns text into audio"]),
        (
            {name: shape for name, shape in layouts.resnet().items() if not name.startswith("layer3.1")},
            {},
            ["3 stages, of 2, 2 and 1 blocks"],
        ),
        ({"zork": (3, 3)}, {}, ["This is a model with 9 parameters. It is stored"]),
    ],
)
def test_each_kind_of_model_is_told_by_its_own_facts(tmp_path, shapes, config, clauses):
    text = summary(tmp_path, shapes, **({"config": config} if config else {}))
    assert [clause for clause in clauses if clause not in text] == [], text


def test_an_adapter_names_its_declared_base_as_a_claim(tmp_path):
    path = "base_model.model.model.layers.0.self_attn.q_proj"
    shapes = {f"{path}.lora_A.weight": (4, 64), f"{path}.lora_B.weight": (64, 4)}
    settings = {"peft_type": "LORA", "r": 4, "lora_alpha": 8, "base_model_name_or_path": "acme/base"}
    text = document(write_layout(tmp_path / "adapter_model.safetensors", shapes, adapter_config=settings))[
        "summary"
    ]
    assert text.startswith("This is a LoRA adapter declared to be for acme/base, with 512 parameters.")
    assert "It changes 1 module at rank 4, in the q_proj layers." in text


def test_a_loras_commonest_tags_are_offered_as_possible_triggers(tmp_path):
    path = "lora_unet_mid_block_attentions_0_transformer_blocks_0_attn1_to_q"
    shapes = {f"{path}.lora_down.weight": (4, 64), f"{path}.lora_up.weight": (64, 4)}
    metadata = {"ss_tag_frequency": json.dumps({"1_fox": {"mossfox": 20, "forest": 3}})}
    text = document(write_layout(tmp_path / "fox.safetensors", shapes, metadata))["summary"]
    assert 'in attention layers. Its captions most often say "mossfox" and "forest", which may trigger it.' in text


def test_an_encoder_in_gguf_is_not_called_a_decoder(tmp_path):
    tensors = {
        "token_embd.weight": ones(32, 8),
        "token_types.weight": ones(2, 8),
        "blk.0.attn_q.weight": ones(8, 8),
    }
    assert "a text encoder" in document(write_gguf(tmp_path / "m.gguf", tensors, architecture="bert"))["summary"]


def test_an_importance_matrix_gives_what_it_was_measured_on(tmp_path):
    tensors = {"blk.0.attn_q.weight.in_sum2": ones(1, 8), "blk.0.attn_q.weight.counts": ones(1, 1)}
    metadata = {"general.type": "imatrix", "imatrix.datasets": ["wiki.txt"], "imatrix.chunk_count": 12}
    report = document(write_gguf(tmp_path / "imatrix.gguf", tensors, metadata))
    assert "It was measured on 12 chunks from wiki.txt." in report["summary"]


@pytest.mark.parametrize("arguments", [["--markdown"], ["--html"], ["--text"], ["--svg"], ["card"]])
def test_every_output_opens_with_it(run, tmp_path, arguments):
    path = write_layout(tmp_path / "model.safetensors", layouts.language_model(4), config=layouts.config(4))
    assert "This model generates text. It is a decoder-only language model" in run(*arguments, path).out


def test_heads_are_said_to_be_the_decoders_where_the_encoder_differs(tmp_path):
    config = {"is_encoder_decoder": True, "d_model": 64, "encoder_layers": 2, "decoder_layers": 3}
    config |= {"encoder_attention_heads": 4, "decoder_attention_heads": 8}
    assert "the latter with multi-head attention (8 heads)" in summary(tmp_path, layouts.detector(), config=config)


def test_only_a_model_with_no_leading_type_or_scheme_is_in_several_types(tmp_path):
    assert "in several types" in summary(tmp_path / "a", {"a.weight": ("F16", 8, 8), "b.weight": ("F32", 8, 8)})
    config = {"quantization_config": {"quant_method": "mixedbits"}}
    assert "in mixedbits" in summary(tmp_path / "b", {"a.codes": ("I16", 8, 8)}, config=config)


@pytest.mark.parametrize("pattern", ["encoder.block.{}.{}", "encoder.blocks.{}.{}", "encoder.layer.{}.layer.{}"])
def test_blocks_that_hold_like_blocks_are_stages(tmp_path, pattern):
    places = [pattern.format(stage, block) for stage in range(4) for block in range(2)]
    layers = ("attention.query", "attention.key", "mlp.fc1")
    shapes = {f"{place}.{layer}.weight": (8, 8) for place in places for layer in layers}
    report = document(write_layout(tmp_path / "m", shapes))
    assert "It has 4 encoder stages" in report["summary"]
    assert report["hyperparameters"]["layers"] is None
    assert report["tensors"][f"{places[2]}.attention.key.weight"]["label"].startswith("Encoder Stage 1 Layer 0")


def test_numbered_sublayers_make_no_stage(tmp_path):
    layers = ("0.SelfAttention.q", "0.layer_norm", "1.DenseReluDense.wi", "1.layer_norm")
    shapes = {f"encoder.block.{n}.layer.{layer}.weight": (8, 8) for n in range(4) for layer in layers}
    assert "it has 4 blocks" in summary(tmp_path, shapes)


def test_a_decoder_does_not_stand_for_the_stages_before_it(tmp_path):
    places = [
        *(f"encoder.blocks.{s}.{n}" for s in range(3) for n in range(2)),
        "decoder.layers.0",
        "decoder.layers.1",
    ]
    layers = ("attention.query", "attention.key")
    shapes = {f"{place}.{layer}.weight": (8, 8) for place in places for layer in layers}
    assert "3 encoder stages and 2 decoder blocks" in summary(tmp_path, shapes | {"embed_tokens.weight": (9, 8)})


def test_a_model_of_many_parts_says_where_its_parameters_are(tmp_path):
    widths = {"flow": 40, "decoder": 30, "aligner": 20, "pitch": 2}
    shapes = {f"{part}.layers.{n}.conv.weight": (width, 5, 1) for part, width in widths.items() for n in range(2)}
    clause = "Most of its parameters are in its flow (43%), its decoder (33%) and its aligner (22%)."
    assert clause in summary(tmp_path, shapes)


def test_a_control_vector_is_no_language_model(tmp_path):
    path = write_gguf(tmp_path / "m.gguf", {"direction.1": ones(1)}, architecture="controlvector")
    assert document(path)["summary"].startswith(
        "This model steers a language model as it runs. It is a control vector"
    )


def test_convolutional_blocks_have_no_width_and_no_raw_name(tmp_path):
    shapes = {f"features.{n}.conv{layer}.weight": (8, 8, 3, 3) for n in range(3) for layer in (1, 2)}
    assert "It has 3 blocks. " in summary(tmp_path, shapes)
