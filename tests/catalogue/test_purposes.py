import tensordoc

from helpers import layouts
from helpers.builders import write_layout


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
