import json

import numpy as np
import pytest

import tensordoc
from tensordoc.analysis.structure.suffixes import split_suffix, suffix_table

from helpers.builders import codes, document, ones, table_rows, write_gguf, write_layout, write_safetensors

MODULE = "lora_unet_down_blocks_0_attentions_0_transformer_blocks_0_attn2_to_k"
LORA = {"lora_down.weight": (4, 768), "lora_up.weight": (320, 4)}
LOHA = {"hada_w1_a": (320, 4), "hada_w1_b": (4, 768), "hada_w2_a": (320, 4), "hada_w2_b": (4, 768)}
# Each with a stored alpha of 2: its parts, then the rank and scale that they mean.
ALGORITHMS = [
    ("LoRA", LORA, 4, 0.5),
    ("LoRA", {"lora_down.weight": (4, 8, 1, 1), "lora_up.weight": (8, 4, 1, 1)}, 4, 0.5),
    ("LoCon", {"lora_down.weight": (4, 8, 3, 3), "lora_up.weight": (8, 4, 1, 1)}, 4, 0.5),
    (
        "LoCon",
        {"lora_down.weight": (4, 8, 1, 1), "lora_mid.weight": (4, 4, 3, 3), "lora_up.weight": (8, 4, 1, 1)},
        4,
        0.5,
    ),
    ("DoRA", LORA | {"dora_scale": (320, 1)}, 4, 0.5),
    ("LoHa", LOHA, 4, 0.5),
    ("LoHa", LOHA | {"hada_w1_a": (4, 320), "hada_t1": (4, 4, 3, 3), "dora_scale": (320, 1)}, 4, 0.5),
    ("LoKr", {"lokr_w1": (4, 4), "lokr_w2_a": (80, 8), "lokr_w2_b": (8, 192)}, 8, 0.25),
    ("LoKr", {"lokr_w1_a": (4, 2), "lokr_w1_b": (2, 4), "lokr_w2": (80, 192)}, 2, 1),
    ("LoKr", {"lokr_w1": (4, 4), "lokr_w2": (80, 192)}, None, 1),
    ("GLoRA", {"a1.weight": (768, 4), "a2.weight": (4, 768), "b1.weight": (320, 4), "b2.weight": (4, 768)}, 4, 0.5),
    ("T-LoRA", {"q_layer.weight": (4, 768), "p_layer.weight": (320, 4), "lambda_layer": (1, 4)}, 4, 0.5),
    ("OFT", {"oft_blocks": (8, 4, 4)}, None, None),
    ("BOFT", {"oft_blocks": (2, 8, 4, 4)}, None, None),
    ("IA3", {"weight": (320,), "on_input": ()}, None, None),
    ("Full", {"diff": (320, 768), "diff_b": (320,)}, None, None),
]
FAMILIES = [
    ("SD1.x", MODULE, 768),
    ("SD2.x", MODULE, 1024),
    ("SDXL", "lora_unet_input_blocks_4_1_transformer_blocks_0_attn2_to_k", 2048),
    ("SD3", "lora_unet_joint_blocks_0_x_block_attn_qkv", 1536),
    ("SD3.5 Large", "lora_unet_joint_blocks_37_x_block_attn_qkv", 2432),
    ("Flux.1 or a model with the same blocks", "transformer.single_transformer_blocks.0.attn.to_q", 3072),
    ("HunyuanVideo or FramePack", "lora_unet_txt_in_individual_token_refiner_blocks_0_mlp_fc1", 3072),
    ("Wan", "diffusion_model.blocks.0.self_attn.q", 5120),
    ("LTX-Video or unCLIP prior", "transformer.transformer_blocks.0.attn1.to_q", 2048),
    ("Qwen-Image", "transformer.transformer_blocks.0.img_mlp.net.0.proj", 3072),
    (None, MODULE, 32),
    (None, "base_model.model.model.layers.0.self_attn.q_proj", 3072),
]


def write_module(path, parts, metadata=None, alpha=2.0):
    tensors = {f"{MODULE}.{part}": ones(*shape) for part, shape in parts.items()}
    return write_safetensors(path, tensors | {f"{MODULE}.alpha": np.array(alpha, np.float16)}, metadata)


def peft(*modules, rank=4):
    return {
        f"{m}.lora_{side}.weight": shape for m in modules for side, shape in (("A", (rank, 16)), ("B", (16, rank)))
    }


@pytest.mark.parametrize(("algorithm", "parts", "rank", "scale"), ALGORITHMS)
def test_algorithm_rank_and_scale(tmp_path, algorithm, parts, rank, scale):
    adapter = document(write_module(tmp_path / "m", parts))["adapter"]
    module = adapter["by_module"][MODULE]
    assert (adapter["algorithm"], adapter["modules"], module["rank"], module["scale"]) == (
        algorithm,
        1,
        rank,
        scale,
    )
    assert adapter["alphas"] == ([2] if scale else [])


@pytest.mark.parametrize(("family", "module", "width"), FAMILIES)
def test_base_family(tmp_path, family, module, width):
    shapes = {f"{module}.lora_down.weight": (4, width), f"{module}.lora_up.weight": (64, 4)}
    assert document(write_layout(tmp_path / "a", shapes))["adapter"]["base_family"] == family
    whole = document(write_layout(tmp_path / "b", {f"{module}.weight": (64, width)}))
    assert (whole["adapter"], whole["family"] and whole["family"]["name"]) == (
        None,
        family and family.split(" or ")[0],
    )


def test_an_alpha_of_zero_means_the_rank(tmp_path):
    adapter = document(write_module(tmp_path / "m", LORA, alpha=0))["adapter"]
    assert (adapter["alphas"], adapter["scales"]) == ([], [1])


def test_pefts_alphas_are_in_its_config(tmp_path):
    modules = [f"base_model.model.model.layers.{n}.q_proj" for n in (0, 1, 10)]
    path = write_layout(tmp_path / "m", peft(*modules))
    assert (document(path)["adapter"]["alphas"], document(path)["adapter"]["scales"]) == ([], [])
    config = {"lora_alpha": 8, "use_rslora": True, "alpha_pattern": {"0.q_proj": 2, r".*layers\.(1|2|3)\..*q.*": 6}}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    adapter = document(path)["adapter"]
    assert (adapter["algorithm"], [adapter["by_module"][name]["scale"] for name in modules]) == (
        "rsLoRA",
        [1, 3, 4],
    )


def test_a_pattern_that_might_never_finish_is_not_run(tmp_path):
    config = {"lora_alpha": 8, "alpha_pattern": {"(a+)+b": 2}}
    path = write_layout(tmp_path / "m", peft("base_model.model." + "a" * 80), adapter_config=config)
    assert document(path)["adapter"]["alphas"] == []


def test_lycoris_has_already_stabilised_its_alpha(tmp_path):
    adapter = document(write_module(tmp_path / "m", LORA, {"ss_network_args": '{"rs_lora": "True"}'}))["adapter"]
    assert (adapter["algorithm"], adapter["scales"]) == ("rsLoRA", [0.5])


def test_diffusers_embeds_a_config_for_each_component(tmp_path):
    metadata = {"lora_adapter_metadata": json.dumps({"unet.lora_alpha": 8, "text_encoder.lora_alpha": 2})}
    adapter = document(write_layout(tmp_path / "m", peft("unet.a.to_q", "text_encoder.b.q_proj"), metadata))[
        "adapter"
    ]
    assert (adapter["scales"], adapter["dialect"]) == ([0.5, 2], "diffusers")


def test_gguf_and_mlx_store_their_factors_differently(tmp_path):
    tensors = {"blk.0.attn_q.weight.lora_a": ones(4, 32), "blk.0.attn_q.weight.lora_b": ones(16, 4)}
    tensors |= {"token_embd.weight.lora_a": ones(100, 4), "token_embd.weight.lora_b": ones(32, 4)}
    adapter = document(write_gguf(tmp_path / "a.gguf", tensors, {"adapter.lora.alpha": 8.0}))["adapter"]
    assert (adapter["ranks"], adapter["scales"], adapter["dialect"]) == ([4], [2], "GGUF (llama.cpp)")
    shapes = {"layers.30.q.lora_a": (32, 4), "layers.30.q.lora_b": (4, 16)}
    adapter = document(write_layout(tmp_path / "b", shapes, adapter_config={"lora_parameters": {"scale": 20}}))[
        "adapter"
    ]
    assert (adapter["ranks"], adapter["scales"], adapter["dialect"]) == ([4], [20], "MLX (mlx-lm)")


def test_a_mix_and_its_extras(tmp_path, run):
    shapes = peft("lora_unet_a", "lora_unet_b") | {f"lora_unet_c.{part}": shape for part, shape in LOHA.items()}
    shapes |= {"lora_unet_norm.w_norm": (16,), "lm_head.weight": (16, 16), "bundle_emb.fox.emb_params": (2, 768)}
    markdown = run(write_layout(tmp_path / "m", shapes)).out
    for text in (
        "mixed: 2 LoRA, 1 LoHa",
        "1 trained norm",
        "1 whole saved layer (lm_head)",
        "1 bundled textual inversion",
    ):
        assert text in markdown


@pytest.mark.parametrize(
    ("shapes", "family"), [({"emb_params": (3, 768)}, "SD1.x"), ({"clip_l": (2, 768), "clip_g": (2, 1280)}, "SDXL")]
)
def test_textual_inversion(tmp_path, shapes, family):
    adapter = document(write_layout(tmp_path / "m", shapes))["adapter"]
    assert (adapter["algorithm"], adapter["base_family"]) == ("Textual Inversion", family)


def test_the_tensors_win_over_the_metadata(tmp_path):
    report = document(
        write_module(tmp_path / "m", LORA, {"ss_network_dim": "32", "ss_base_model_version": "sdxl_base"})
    )
    assert (report["adapter"]["ranks"], report["adapter"]["base_family"]) == ([4], "SD1.x")
    assert codes(report["notes"]).count("adapter_mismatch") == 2


def test_the_default_report_has_a_row_for_each_module(tmp_path, run):
    markdown = run(write_module(tmp_path / "m", LORA)).out
    assert next(row[2:5] for row in table_rows(markdown) if row[0] == MODULE) == ["4", "2", "0.5"]
    assert "lora_down" not in markdown


def test_training_from_onetrainer_and_from_dataset_configs(tmp_path):
    dataset = {
        "subsets": [{"image_dir": "fox", "img_count": 4, "num_repeats": 2}],
        "tag_frequency": {"fox": {" a": 1, "b": 3, "a": 1}},
    }
    metadata = {"ot_branch": "master", "ot_revision": "3f9", "ot_config": '{"epochs": 7}', "ss_seed": "None"}
    metadata |= {"ss_datasets": json.dumps([dataset]), "ss_training_started_at": "86400.5"}
    training = document(write_module(tmp_path / "m", LORA, metadata))["training"]
    assert [fact["value"] for fact in training["facts"]] == [
        "OneTrainer (branch master, revision 3f9)",
        "7",
        "1970-01-02 00:00 UTC",
    ]
    assert training["datasets"] == [{"folder": "fox", "images": 4, "repeats": 2, "regularisation": False}]
    assert [(tag["text"], tag["uses"]) for tag in training["tags"]] == [("b", 3), ("a", 2)]


def test_megabytes_of_tags_make_a_small_report(tmp_path):
    tags = {f"folder {folder}": {f"tag {n}": n + 1 for n in range(5000)} for folder in range(30)}
    metadata = {"ss_tag_frequency": json.dumps(tags), "deep": "[" * 70 + "]" * 70, "broken": '{"a": ' * 20}
    report = tensordoc.describe(write_module(tmp_path / "m", LORA, metadata))
    for text in (report.to_markdown(), report.to_html()):
        assert "tag 4999" in text
        assert "[" * 70 in text
        assert len(text) < 100_000


def test_a_folded_row_says_which_blocks_have_which_alpha(tmp_path, run):
    tensors = {f"blocks.{n}.q.{part}": ones(*shape) for n in range(4) for part, shape in LORA.items()}
    tensors |= {f"blocks.{n}.q.alpha": np.array(1 + (n == 2), np.float32) for n in range(4)}
    assert "1 in 0-1, 3; 2 in 2" in run(write_safetensors(tmp_path / "m", tensors), "--detail", "folded").out


def test_saved_layers_do_not_make_an_adapter_a_model_but_base_layers_do(tmp_path):
    saved = {f"base_model.model.{name}.weight": (16, 16) for name in ("lm_head", "score", "embed_tokens")}
    assert document(write_layout(tmp_path / "a", peft("base_model.model.q") | saved))["kind"] == "adapter"
    assert document(write_layout(tmp_path / "b", peft("q") | {"q.base_layer.weight": (16, 16)}))["kind"] == "model"


@pytest.mark.parametrize(("stated", "batch_size"), [({}, "4 and 2"), ({"ss_total_batch_size": "8"}, "8")])
def test_batch_size_and_resolution_may_be_only_in_the_datasets(tmp_path, stated, batch_size):
    datasets = [{"batch_size_per_device": size, "resolution": [1024, 768]} for size in (4, 2, None)]
    metadata = {"ss_datasets": json.dumps([*datasets, {"resolution": [{}]}, 3]), "ss_resolution": "None", **stated}
    training = document(write_module(tmp_path / "m", LORA, metadata))["training"]
    assert [fact["value"] for fact in training["facts"]] == [batch_size, "1024 x 768"]


@pytest.mark.parametrize(
    ("module", "ending", "others", "dialect"),
    [
        ("double_blocks.0.processor.qkv_lora1", ".weight", {}, "XLabs (x-flux)"),
        ("input_blocks.1.1.proj_in", "", {"lora_controlnet": (0,), "norm.weight": (16,)}, "Control-LoRA (ComfyUI)"),
        ("blocks.0.attn.to_q", ".weight", {}, "unknown"),
        ("blocks.0.mlp", ".weight", {}, None),
        ("blocks.0.bottleneck", ".weight", {"blocks.0.bottleneck.down.bias": (4,)}, None),
        ("blocks.0.resampler", ".weight", {"blocks.0.q.weight": (16, 16)}, None),
    ],
)
def test_bare_down_and_up_are_factors_only_in_an_adapter(tmp_path, module, ending, others, dialect):
    shapes = {f"{module}.down{ending}": (4, 16), f"{module}.up{ending}": (16, 4)} | others
    adapter = document(write_layout(tmp_path / "m", shapes))["adapter"]
    assert (adapter and (adapter["dialect"], adapter["ranks"], adapter["scales"])) == (
        dialect and (dialect, [4], [1])
    )


@pytest.mark.parametrize(
    ("neighbour", "is_setting"),
    [
        ("lora_up.weight", True),
        ("lora.up.weight", True),
        ("lora_B.default.weight", True),
        ("up.weight", False),
        ("bias", False),
    ],
)
def test_alpha_is_a_setting_only_beside_an_adapters_tensors(neighbour, is_setting):
    names = [
        "x.alpha",
        f"x.{neighbour}",
        f"x.{neighbour}".replace("up", "down"),
        "y.weight" if not is_setting else "y.alpha",
    ]
    assert (split_suffix("x.alpha", suffix_table(names))[1].part == "alpha") == is_setting
