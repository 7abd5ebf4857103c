import pytest

import tensordoc
from tensordoc.analysis.metadata.settings import Settings
from tensordoc.documents.report.report import report_of as report_of_examination
from tensordoc.options import Options
from tensordoc.verdicts.examination import examine

from helpers.builders import document, ones, write_gguf, write_layout

TEXT = {"num_hidden_layers": 3, "hidden_size": 32, "num_attention_heads": 4, "vocab_size": 100}


def gemma_3(prefix="model.", blocks=range(3)):
    shapes = {f"{prefix}embed_tokens.weight": (100, 32), f"{prefix}norm.weight": (32,)}
    block = {"self_attn.q_proj": (64, 32), "self_attn.k_proj": (32, 32), "self_attn.v_proj": (32, 32)}
    block |= {"self_attn.o_proj": (32, 64), "self_attn.q_norm": (16,), "self_attn.k_norm": (16,)}
    block |= {"mlp.gate_proj": (48, 32), "mlp.up_proj": (48, 32), "mlp.down_proj": (32, 48)}
    for norm in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
        block[f"{norm}_layernorm"] = (32,)
    return shapes | {f"{prefix}layers.{n}.{name}.weight": shape for n in blocks for name, shape in block.items()}


def stack(prefix, count, width):
    block = {"self_attn.q_proj": (width, width), "mlp.fc1": (4 * width, width), "layer_norm1": (width,)}
    return {f"{prefix}.{n}.{name}.weight": shape for n in range(count) for name, shape in block.items()}


def report_of(tmp_path, shapes=None, **configs):
    path = write_layout(tmp_path / "model.safetensors", shapes or {"w": (16,)}, **configs)
    return tensordoc.describe(tensordoc.read(path))


def test_a_bare_file_is_read_from_its_shapes(tmp_path):
    report = report_of(tmp_path, gemma_3())
    expected = {"layers": 3, "width": 32, "vocabulary": 100, "heads": 4, "kv_heads": 2, "feed_forward_width": 48}
    figures = report.to_dict()["hyperparameters"]
    assert {key: figures[key] for key in expected} == expected
    assert figures["context"] is None and set(expected) <= set(figures["from_shapes"])
    assert {block.attention for block in report._page.analysis.design.main.blocks} == {"unknown"}
    assert report.to_dict()["architecture"] is None
    assert (
        report_of_examination(examine(report.checkpoint, Options(title_from_folder=False))).title
        == "Gemma 3-style model"
    )
    assert report.architecture_name == "not declared; its blocks are laid out like Gemma 3's"


def test_one_more_module_and_the_layout_is_unknown(tmp_path):
    extra = {f"model.layers.{n}.extra_gate.weight": (32, 32) for n in range(3)}
    assert report_of(tmp_path, gemma_3() | extra).architecture_name is None


def test_missing_blocks_leave_the_depth_unknown(tmp_path):
    figures = report_of(tmp_path, gemma_3(blocks=(4, 5))).hyperparameters
    assert (figures.layers, figures.width) == (None, 32)


def test_packed_matrices_do_not_narrow_the_width(tmp_path):
    shapes = {name: ("U32", s[0], s[1] // 8) if len(s) == 2 else s for name, s in gemma_3().items()}
    figures = report_of(tmp_path, shapes).hyperparameters
    assert (figures.width, figures.vocabulary, figures.feed_forward_width) == (32, 100, None)


def test_the_language_model_is_main_beside_a_larger_vision_tower(tmp_path):
    report = report_of(tmp_path, gemma_3("language_model.model.") | stack("vision_tower.encoder.layers", 5, 64))
    [vision] = report._page.analysis.design.towers
    assert (report.hyperparameters.layers, report.hyperparameters.width) == (3, 32)
    assert (vision.role, vision.hyperparameters.layers, vision.hyperparameters.width) == ("vision", 5, 64)


def test_a_bundled_text_encoder_is_not_the_model(tmp_path):
    shapes = gemma_3("text_encoders.gemma.model.") | {"model.diffusion_model.time_embed.0.weight": (8, 8)}
    assert report_of(tmp_path, shapes).hyperparameters.vocabulary is None


def test_stages_give_no_depth_or_width(tmp_path):
    figures = report_of(tmp_path, stack("layers.0.blocks", 1, 16) | stack("layers.1.blocks", 6, 32)).hyperparameters
    assert (figures.layers, figures.width) == (None, None)


def test_two_stacks_of_like_size_give_no_one_depth(tmp_path):
    shapes = stack("transformer_blocks", 3, 32) | stack("single_transformer_blocks", 2, 32)
    assert report_of(tmp_path, shapes).hyperparameters.layers is None


def test_the_shapes_give_what_a_config_leaves_to_its_defaults(tmp_path):
    text = {"model_type": "gemma3_text", "num_hidden_layers": 3, "hidden_size": 32, "sliding_window": 4096}
    report = report_of(tmp_path, gemma_3(), config={"text_config": text})
    assert (report.hyperparameters.kv_heads, report.hyperparameters.head_size) == (2, 16)
    assert "width" not in report.hyperparameters.from_shapes
    assert report.memory.chosen.kv_cache_bytes == 3 * (4096 + 512) * 2 * (16 + 16) * 2


def test_an_adapter_has_no_figures_of_its_own(tmp_path):
    module = "base_model.model.model.layers.{}.self_attn.q_proj.lora_{}.weight"
    shapes = {module.format(n, side): (4, 32) if side == "A" else (32, 4) for n in range(2) for side in "AB"}
    assert report_of(tmp_path, shapes).architecture_facts == []


@pytest.mark.parametrize(
    "config",
    [
        {"hidden_size": 8, "text_config": TEXT},
        {"thinker_config": {"text_config": TEXT}},
        {"encoder": TEXT | {"hidden_size": 8}, "decoder": TEXT},
        {"n_layer": 3, "n_embd": 32, "n_head": 4, "vocab_size": 100},
        {"decoder_layers": 3, "d_model": 32, "decoder_attention_heads": 4, "vocab_size": 100},
        TEXT | {"decoder_num_hidden_layers": 1, "decoder_hidden_size": 8},
    ],
)
def test_the_main_stack_wherever_a_config_puts_it(tmp_path, config):
    figures = report_of(tmp_path, config=config).hyperparameters
    assert (figures.layers, figures.width, figures.heads, figures.vocabulary) == (3, 32, 4, 100)


def test_towers_in_json(tmp_path):
    config = {
        "text_config": TEXT,
        "vision_config": {"model_type": "siglip", "depth": 2, "patch_size": 14},
        "audio_config": {"encoder_layers": 5, "num_mel_bins": 80, "vocab_size": 50},
    }
    vision, audio = report_of(tmp_path, config=config).to_dict()["towers"]
    assert (vision["role"], vision["model_type"]) == ("vision", "siglip")
    assert vision["hyperparameters"]["patch_size"] == [14]
    assert [audio["hyperparameters"][key] for key in ("layers", "mel_bins", "vocabulary")] == [5, 80, None]


def test_a_projector_file_with_two_towers(tmp_path):
    metadata = {"clip.vision.block_count": 2, "clip.vision.image_size": 224, "clip.audio.block_count": 3}
    report = document(write_gguf(tmp_path / "m.gguf", {"mm.0.weight": ones(4, 4)}, metadata, "clip"))
    assert (report["hyperparameters"]["layers"], report["hyperparameters"]["image_size"]) == (2, [224])
    assert [(tower["role"], tower["hyperparameters"]["layers"]) for tower in report["towers"]] == [("audio", 3)]


@pytest.mark.parametrize(
    ("config", "kinds"),
    [
        ({"model_type": "mistral"}, ["sliding"] * 3),
        ({"model_type": "gemma2"}, ["sliding", "full", "sliding"]),
        ({"model_type": "qwen2", "use_sliding_window": False}, ["full"] * 3),
        ({"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 2}, ["full", "full", "sliding"]),
        ({"model_type": "novel"}, ["unknown"] * 3),
        ({"layer_types": ["mamba", "full_attention", "sliding_attention"]}, [None, "full", "sliding"]),
    ],
)
def test_each_blocks_kind_of_attention(tmp_path, config, kinds):
    blocks = report_of(tmp_path, config=TEXT | {"sliding_window": 16} | config)._page.analysis.design.main.blocks
    assert [block.attention for block in blocks] == kinds


@pytest.mark.parametrize(("large", "small"), [("big", "small"), ("model", "model.draft")])
def test_the_vocabulary_is_that_of_the_main_stacks_own_embedding(tmp_path, large, small):
    shapes = stack(f"{large}.layers", 4, 16) | {f"{large}.embed_tokens.weight": (10, 16)}
    shapes |= stack(f"{small}.layers", 2, 16) | {f"{small}.embed_tokens.weight": (500, 16)}
    figures = document(write_layout(tmp_path / "m", shapes))["hyperparameters"]
    assert (figures["layers"], figures["vocabulary"]) == (4, 10)


def test_the_design_carries_what_the_shapes_add_and_leaves_the_declared_settings_alone(tmp_path):
    checkpoint = tensordoc.read(write_layout(tmp_path / "m", gemma_3()))
    declared = Settings(checkpoint)
    design = tensordoc.describe(checkpoint)._page.analysis.design
    assert (design.settings.number("block_count"), design.settings.number("vocab_size")) == (3, 100)
    assert (declared.number("block_count"), declared.from_shapes) == (None, {})
