import pytest

from helpers.builders import codes, document, write_layout

LAYERS = {f"layers.{number}.fc.weight": (4, 4) for number in range(4)}


@pytest.mark.parametrize(
    "name_of_copy", [lambda name: "model_ema." + name.replace(".", ""), lambda name: "ema_model." + name]
)
def test_an_ema_copy_is_not_counted_and_its_size_is_given(tmp_path, name_of_copy):
    shapes = {f"model.{name}": shape for name, shape in LAYERS.items()} | dict.fromkeys(
        map(name_of_copy, LAYERS), (4, 4)
    )
    found = document(write_layout(tmp_path / "full.safetensors", shapes))
    assert (found["totals"]["parameters"], found["totals"]["bits_per_weight"]) == (64, 16)
    assert "takes 128 bytes, or 256 bytes with its EMA copy." in found["summary"]
    assert (
        "Without the EMA copy (128 bytes), the weights alone would take 128 bytes" in found["notes"][-1]["message"]
    )


@pytest.mark.parametrize("prefix", ["ema_model.", "model_ema.", "ema."])
def test_averaged_weights_alone_are_the_model(tmp_path, prefix):
    plain = document(write_layout(tmp_path / "a.safetensors", LAYERS | {"step": ()}))
    shapes = {prefix + name: shape for name, shape in LAYERS.items()} | {"step": ()}
    averaged = document(write_layout(tmp_path / "a.safetensors", shapes))
    assert all(averaged[key] == plain[key] for key in ("totals", "summary", "components", "groups"))
    assert "training_checkpoint" not in codes(averaged["notes"])


def test_masks_are_no_weights_in_a_memory_estimate(tmp_path):
    config = {"model_type": "gpt_neox", "architectures": ["GPTNeoXForCausalLM"], "num_attention_heads": 2}
    config |= {"num_hidden_layers": 1, "hidden_size": 16, "max_position_embeddings": 512}
    shapes = {"gpt_neox.embed_in.weight": (100, 16), "gpt_neox.layers.0.attention.query_key_value.weight": (48, 16)}
    mask = {"gpt_neox.layers.0.attention.bias": ("U8", 1, 1, 512, 512)}
    plain, masked = (
        document(write_layout(tmp_path / "model.safetensors", each, config=config), context=512)
        for each in (shapes, shapes | mask)
    )
    assert masked["memory"] == plain["memory"] is not None
    assert masked["totals"]["bytes"] == plain["totals"]["bytes"] + 512 * 512
