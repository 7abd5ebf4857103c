from pathlib import Path

import tensordoc
from tensordoc.analysis.identity.purpose import purpose_rows

from helpers import layouts
from helpers.builders import ones, write_gguf, write_layout


def test_the_kind_column_says_what_a_model_is_for(tmp_path):
    write_layout(tmp_path / "a/model.safetensors", layouts.language_model(2), config=layouts.config(2))
    write_layout(tmp_path / "b.safetensors", {"zork": (3, 3)})
    catalogue = tensordoc.list_models(tmp_path)
    assert {(row.kind, row.task) for row in catalogue} == {("model", "text-generation"), ("model", None)}
    assert "text generator" in catalogue.to_markdown()
    assert [row.name for row in tensordoc.list_models(tmp_path, match="generator")] == ["a"]


def test_an_ip_adapter_is_no_base_for_a_lora(tmp_path):
    layer = "lora_unet_mid_block_attentions_0_transformer_blocks_0_attn2_to_k"
    write_layout(tmp_path / "a.safetensors", {"ip_adapter.1.to_k_ip.weight": (320, 768)})
    write_layout(
        tmp_path / "b.safetensors", {f"{layer}.lora_down.weight": (4, 768), f"{layer}.lora_up.weight": (1280, 4)}
    )
    assert [row.has_base for row in tensordoc.list_models(tmp_path) if row.kind == "adapter"] == [False]


def test_every_task_is_one_of_the_hub_s():
    """The file holds PIPELINE_TYPES from version 0.22.19 of @huggingface/tasks."""
    known = Path(__file__).with_name("hub_tasks.txt").read_text().split()
    assert {row.task for row in purpose_rows()} - set(known) == {""}


def test_an_encoder_decoder_generates_text_and_keeps_its_own_kind(tmp_path):
    write_gguf(tmp_path / "m.gguf", {"token_embd.weight": ones(4, 8)}, architecture="t5")
    assert [(row.purpose, row.task) for row in tensordoc.list_models(tmp_path)] == [
        ("text to text", "text-generation")
    ]
