import pytest

from tensordoc.identity.family_rules import FAMILIES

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
    ("Flux.1 or Flux.2", double_blocks(5)),
    ("Flux.1", double_blocks(19)),
    ("Flux.1", {"double_blocks.0.processor.qkv_lora1": (9216, 3072)}),
    ("HunyuanImage 2.1", {"lora_unet_double_blocks_0_img_mlp_fc1": (14336, 3584)}),
    ("HunyuanVideo 1.5", {"lora_unet_double_blocks_0_img_mlp_fc1": (8192, 2048)}),
    ("HunyuanVideo", {"transformer.single_transformer_blocks.39.attn.to_q": (3072, 3072)}),
    ("HiDream-I1", {"diffusion_model.double_stream_blocks.0.block.attn1.to_q": (2560, 2560)}),
    ("Kandinsky 5", {"lora_unet_visual_transformer_blocks_0_self_attention_to_query": (1792, 1792)}),
    ("Krea 2", {"diffusion_model.blocks.0.attn.gate": (6144, 6144)}),
    ("MiniMax-H3", {"lora_unet_blocks_0_attn_qkv_proj": (21504, 5376)}),
    ("Wan", {"transformer.blocks.0.attn1.to_q": (5120, 5120)}),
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
        (double_blocks(19), "flux_2_dev", "Flux.1", True),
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
        assert {row.variant_of, row.blocks_of, *row.either, *alike} <= {"", *names}
        assert " or ".join(row.either) == (row.name if " or " in row.name else "")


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
