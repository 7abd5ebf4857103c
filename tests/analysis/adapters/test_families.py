import json

import pytest

import tensordoc
from tensordoc.analysis.identity.family import candidates
from tensordoc.knowledge.families import FAMILIES

from helpers.builders import codes, document, write_layout


def lora(layers):
    """Each layer is given as its outputs and inputs."""
    return {
        f"{layer}.lora_{side}.weight": shape
        for layer, (outputs, inputs) in layers.items()
        for side, shape in (("down", (4, inputs)), ("up", (outputs, 4)))
    }


def double_blocks(count):
    return {f"lora_unet_double_blocks_{number}_img_attn_qkv": (9216, 3072) for number in range(count)}


FLUX_OR_COPY = "Flux.1 or a model with the same blocks"
ANIMA = {"lora_unet_blocks_0_self_attn_q_proj": (2048, 2048), "lora_unet_blocks_0_mlp_layer1": (8192, 2048)}
KLEIN = {"diffusion_model.double_blocks.0.img_mlp.0": (18432, 3072)}
Z_IMAGE = {"lora_unet_layers_0_attention_to_q": (3840, 3840)}
BASES = [
    ("Z-Image", Z_IMAGE),
    ("Z-Image", {"diffusion_model.layers.0.attention.qkv": (11520, 3840)}),
    ("Lumina 2", {"lora_unet_layers_0_attention_qkv": (3840, 2304)}),
    ("Lumina 2", {"transformer.layers.0.attn.to_q": (2304, 2304)}),
    ("Ideogram 4", {"diffusion_model.layers.0.attention.qkv": (13824, 4608)}),
    ("Anima or Cosmos", ANIMA),
    ("Anima", ANIMA | {"lora_unet_llm_adapter_blocks_0_self_attn_q_proj": (1024, 1024)}),
    ("Flux.2", KLEIN),
    ("Flux.2", {"lora_unet_double_blocks_0_img_attn_qkv": (12288, 4096)}),
    (FLUX_OR_COPY, double_blocks(5)),
    (FLUX_OR_COPY, double_blocks(19)),
    ("Flux.1", {"double_blocks.0.processor.qkv_lora1": (9216, 3072)}),
    ("HunyuanImage 2.1", {"lora_unet_double_blocks_0_img_mlp_fc1": (14336, 3584)}),
    ("HunyuanVideo 1.5", {"lora_unet_double_blocks_0_img_mlp_fc1": (8192, 2048)}),
    (
        "HunyuanVideo or a model with the same blocks",
        {"transformer.single_transformer_blocks.39.attn.to_q": (3072, 3072)},
    ),
    ("HiDream-I1", {"diffusion_model.double_stream_blocks.0.block.attn1.to_q": (2560, 2560)}),
    (
        "Kandinsky 5 or Kandinsky 6 SR",
        {"lora_unet_visual_transformer_blocks_0_self_attention_to_query": (1792, 1792)},
    ),
    ("Krea 2", {"diffusion_model.blocks.0.attn.gate": (6144, 6144)}),
    ("MiniMax-H3", {"lora_unet_blocks_0_attn_qkv_proj": (21504, 5376)}),
    ("Wan or Helios", {"transformer.blocks.0.attn1.to_q": (5120, 5120)}),
    ("Wan", {"transformer.blocks.0.attn1.to_q": (1536, 1536)}),
    (None, {"base_model.model.model.layers.0.self_attn.q_proj": (4096, 3840)}),
    (None, {"base_model.model.model.layers.0.attention.qkv_proj": (4096, 2304)}),
]


@pytest.mark.parametrize(("family", "layers"), BASES)
def test_the_bases_of_todays_trainers(tmp_path, family, layers):
    assert document(write_layout(tmp_path / "m", lora(layers)))["adapter"]["base_family"] == family


@pytest.mark.parametrize(
    ("layers", "declared", "family", "is_mismatch"),
    [
        (KLEIN, "flux1", "Flux.2", True),
        (KLEIN, "Flux.2-klein-4b/lora", "Flux.2", False),
        (double_blocks(19), "flux_2_dev", FLUX_OR_COPY, True),
        (double_blocks(19), "flux1", "Flux.1", False),
        (double_blocks(5), "flux-1-dev/lora", "Flux.1", False),
        (double_blocks(19), "chroma", "Chroma", False),
        (double_blocks(5), "flux2_klein_4b", "Flux.2", False),
        (ANIMA, "anima-preview/lora", "Anima", False),
        (Z_IMAGE, "zimage", "Z-Image", False),
        (Z_IMAGE, "lumina2", "Z-Image", True),
        ({"lora_unet_joint_blocks_37_x_block_attn_qkv": (64, 2432)}, "sd3", "SD3.5 Large", False),
        ({"x": (8, 8)}, "hunyuan_video_1_5", "HunyuanVideo 1.5", False),
        ({"x": (8, 8)}, "animatediff", None, False),
    ],
)
def test_what_the_metadata_declares(tmp_path, layers, declared, family, is_mismatch):
    report = document(write_layout(tmp_path / "m", lora(layers), {"ss_base_model_version": declared}))
    assert report["adapter"]["base_family"] == family
    assert ("adapter_mismatch" in codes(report["notes"])) == is_mismatch


@pytest.mark.parametrize(
    ("stem", "class_name", "family"),
    [
        ("time_text_embed.text_embedder", None, "Flux.1"),
        ("time_text_embed.text_embedder", "FluxControlNetModel", "Flux.1"),
        ("time_text_embed.text_embedder", "NovelTransformer2DModel", None),
        ("time_embed.timestep_embedder", None, None),
    ],
)
def test_a_model_that_only_copies_a_familys_blocks_is_not_of_it(tmp_path, stem, class_name, family):
    shapes = {"single_transformer_blocks.0.attn.to_q.weight": (3072, 3072), f"{stem}.linear_1.weight": (3072, 256)}
    found = document(write_layout(tmp_path / "model.safetensors", shapes, config={"_class_name": class_name}))[
        "family"
    ]
    assert (found and found["name"]) == family


def test_rows_refer_only_to_other_rows():
    names = [row.name for row in FAMILIES]
    assert len(names) == len(set(names))
    for row in FAMILIES:
        alike = [name for rule in row.rules for name in rule.alike]
        assert {row.variant_of, row.blocks_of, *candidates(row.name), *alike} <= {"", *names}


@pytest.mark.parametrize(
    ("shapes", "family", "size"),
    [
        ({"string_to_param.*": (8, 768)}, "SD1.x", None),
        ({"ip_adapter.1.to_k_ip.weight": (640, 2048)}, "SDXL", None),
        (lora({"diffusion_model.blocks.0.self_attn.q": (1536, 1536)}), "Wan", "1.3B"),
        (lora({"diffusion_model.blocks.0.self_attn.q": (5120, 5120)}), "Wan", "14B"),
    ],
)
def test_a_width_tells_the_family_and_its_size(tmp_path, shapes, family, size):
    found = document(write_layout(tmp_path / "a.safetensors", shapes))["family"]
    assert (found["name"], found["size"]) == (family, size)


SQUARE = (3072, 3072)
QUERIES = {f"transformer.single_transformer_blocks.{number}.attn.to_q": SQUARE for number in range(38)}
MODULATION = {"transformer.single_transformer_blocks.0.norm.linear": (9216, 3072)}
STEM = {
    "transformer.time_text_embed.text_embedder.linear_1": (3072, 768),
    "transformer.context_embedder": (3072, 4096),
}
VIDEO = ("HunyuanVideo", "FramePack", "Motif-Video")


@pytest.mark.parametrize(
    ("layers", "possible"),
    [
        (QUERIES, ("Flux.1", "Chroma", "LongCat-Image", "Ovis-Image", "Bria", *VIDEO)),
        (QUERIES | MODULATION, ("Flux.1", "LongCat-Image", "Ovis-Image", "Bria", *VIDEO)),
        (QUERIES | STEM, ("Flux.1",)),
        (QUERIES | {"text_encoder.text_model.encoder.layers.0.self_attn.q_proj": (768, 768)}, ("Flux.1",)),
        (QUERIES | {"transformer.time_embed.timestep_embedder.linear_1": (3072, 256)}, None),
        (double_blocks(19) | {"lora_unet_double_blocks_0_img_mlp_0": (12288, 3072)}, ("Flux.1", "Chroma")),
        (double_blocks(19) | {"lora_unet_double_blocks_0_img_mod_lin": (18432, 3072)}, ("Flux.1",)),
        (
            double_blocks(10) | {"lora_unet_double_blocks_0_img_mod_lin": (18432, 3072)},
            ("Flux.1", "LongCat-Image", "Ovis-Image"),
        ),
        ({"unet.mid_block.attentions.0.transformer_blocks.0.attn2.to_k": (1280, 2048)}, ("SDXL", "Kolors")),
        ({"lora_unet_middle_block_1_transformer_blocks_0_attn2_to_k": (1280, 2048)}, ("SDXL",)),
    ],
)
def test_an_adapter_may_be_for_any_model_that_has_all_its_layers(tmp_path, layers, possible):
    family = tensordoc.describe(write_layout(tmp_path / "a.safetensors", lora(layers)))._page.analysis.family
    assert (family and family.possible) == possible
    assert not family or (" or " in family.name) == (len(possible) > 1)


@pytest.mark.parametrize(
    ("config", "family"),
    [
        ({"base_model_name_or_path": "black-forest-labs/FLUX.1-dev"}, "Flux.1"),
        ({"base_model_name_or_path": "meituan-longcat/LongCat-Image"}, "LongCat-Image"),
        ({"auto_mapping": {"base_model_class": "FluxTransformer2DModel"}}, "Flux.1"),
        ({"auto_mapping": {"base_model_class": "BriaTransformer2DModel"}}, "Bria"),
        ({"base_model_name_or_path": "wanda/model"}, FLUX_OR_COPY),
    ],
)
def test_a_config_chooses_among_them(tmp_path, config, family):
    embedded = {"lora_adapter_metadata": json.dumps({f"transformer.{key}": each for key, each in config.items()})}
    for path in (
        write_layout(tmp_path / "a/adapter_model.safetensors", lora(QUERIES), adapter_config=config),
        write_layout(tmp_path / "b.safetensors", lora(QUERIES), embedded),
    ):
        report = document(path)
        assert (report["family"]["name"], "adapter_mismatch" in codes(report["notes"])) == (family, False)


@pytest.mark.parametrize(("metadata", "is_open"), [({}, True), ({"ss_base_model_version": "flux1"}, False)])
def test_every_output_leaves_the_choice_open_until_something_makes_it(tmp_path, run, metadata, is_open):
    shapes = {name.replace("_down", "_A").replace("_up", "_B"): shape for name, shape in lora(QUERIES).items()}
    path = write_layout(tmp_path / "a.safetensors", shapes, metadata)
    report, card = tensordoc.describe(path), run("card", path).out
    facts = {fact.key: fact.value for fact in report.adapter_facts}
    for text in (report.summary, facts["base_family"], run("list", tmp_path).out, card):
        assert ("Flux.1" in text, FLUX_OR_COPY in text) == (True, is_open)
    assert "load_lora_weights" in card
    assert ("known to work only for Flux.1, Chroma and HunyuanVideo" in card) == is_open
