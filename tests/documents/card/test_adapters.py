"""Which lines an adapter gets. The tests in tests/snippets run them."""

import ast

import pytest

from helpers.builders import LOHA, card_code, write_layout

DOWNLOAD = ["hf download jo/l --local-dir ."]
QUERY = "model.layers.0.self_attn.q_proj"
SD_KEY = "lora_unet_down_blocks_0_attentions_0_transformer_blocks_0_attn2_to_k"


@pytest.fixture
def peft_card(tmp_path, run):
    def write(module=QUERY, saved=None, file_name="adapter_model.safetensors", repo="jo/l", **settings):
        shapes = {f"{module}.lora_A.weight": (2, 8), f"{module}.lora_B.weight": (8, 2), **(saved or {})}
        shapes = {f"base_model.model.{name}": shape for name, shape in shapes.items()}
        config = {"peft_type": "LORA", "r": 2, "task_type": "CAUSAL_LM", "base_model_name_or_path": "jo/base"}
        write_layout(tmp_path / file_name, shapes, adapter_config=config | settings)
        return run("card", tmp_path, *(["--repo", repo] if repo else [])).out

    return write


def kohya(*modules, width=768):
    parts = {"lora_down.weight": (4, width), "lora_up.weight": (width, 4), "alpha": ()}
    return {f"{module}.{part}": shape for module in modules for part, shape in parts.items()}


@pytest.mark.parametrize(("repo", "place"), [("", "."), ("jo/l", "jo/l"), ("datasets/jo/l", ".")])
def test_peft_loads_its_adapters(peft_card, repo, place):
    card = peft_card(repo=repo)
    assert card_code(card, "python")[-2:] == [
        'base = AutoModelForCausalLM.from_pretrained("jo/base")',
        f'model = PeftModel.from_pretrained(base, "{place}")',
    ]
    assert bool(card_code(card)) == repo.startswith("datasets")
    assert "[jo/base](https://huggingface.co/jo/base)" in card


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"task_type": None}, "AutoModelForCausalLM."),
        ({"module": "model.language_model.layers.0.self_attn.q_proj"}, "AutoModelForMultimodalLM."),
        ({"task_type": "SEQ_CLS", "saved": {"score.weight": (5, 8)}}, "num_labels=5"),
        ({"saved": {"model.embed_tokens.weight": (70, 8)}}, "base.resize_token_embeddings(70)"),
        ({"base_model_name_or_path": "/mnt/models/base"}, '("BASE_MODEL")'),
        ({"revision": "v2"}, '("jo/base", revision="v2")'),
    ],
)
def test_the_base_is_made_as_the_adapter_needs_it(peft_card, options, text):
    assert text in "\n".join(card_code(peft_card(**options), "python"))


@pytest.mark.parametrize(
    "options",
    [
        {"module": "odd.tower.0.query"},
        {"module": "model.encoder.layers.0.self_attn.q_proj", "task_type": "SEQ_2_SEQ_LM"},  # BART or Whisper
        {"module": "bert.encoder.layer.0.attention.self.query", "task_type": None},
        {"task_type": "SEQ_CLS"},
        {"task_type": None, "saved": {"score.weight": (5, 8)}},
        {
            "task_type": None,
            "auto_mapping": {"parent_library": "transformers_modules.x", "base_model_class": "Own"},
        },
        {"base_model_name_or_path": "Qwen/Qwen2.5-VL-7B-Instruct"},
        {"init_lora_weights": "loftq"},
        {"trainable_token_indices": [70]},
        {"file_name": "last.safetensors"},
    ],
)
def test_a_doubtful_adapter_gets_the_download_alone(peft_card, options):
    card = peft_card(**options)
    assert (card_code(card, "python"), card_code(card)) == ([], DOWNLOAD)


def test_diffusers_loads_a_lora_but_no_loha(tmp_path, run):
    path = write_layout(tmp_path / "it's.safetensors", kohya(SD_KEY))
    lines = card_code(run("card", path, "--repo", "jo/l").out, "python")
    assert (
        ast.unparse(ast.parse(lines[-1]))
        == """pipeline.load_lora_weights('jo/l', weight_name="it's.safetensors")"""
    )
    card = run("card", LOHA).out
    assert (card_code(card, "python"), card_code(card)) == (
        [],
        ["cp mossfox-loha.safetensors ComfyUI/models/loras/"],
    )


@pytest.mark.parametrize(
    "shapes",
    [
        kohya("lora_unet_joint_blocks_0_x_block_attn_qkv", width=1536),
        kohya("lora_unet_double_blocks_0_img_attn_qkv", "lora_unet_double_blocks_0_img_mlp_fc1", width=3072),
        kohya("lora_unet_blocks_0_self_attn_q", width=1536),  # Its converter needs every layer.
        kohya(SD_KEY) | {f"{SD_KEY}.dora_scale": (1, 768)},  # diffusers drops the magnitudes.
        {"clip_l": (2, 768), "clip_g": (2, 1280), "t5xxl": (2, 4096)},
    ],
)
def test_no_snippet_for_what_diffusers_does_not_read_whole(tmp_path, run, shapes):
    card = run("card", write_layout(tmp_path / "style.safetensors", shapes)).out
    assert card_code(card, "python") == []
    assert card_code(card)[0].startswith("cp style.safetensors ComfyUI")
