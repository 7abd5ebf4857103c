"""A layer is told from the tensors beside it and its shape, before its name."""

import pytest

from helpers.builders import document, ones, write_gguf, write_layout

MATRIX, VECTOR, KERNEL = (8, 8), (8,), (8, 1, 4)
# A block's tensors, each with its shape and the layer that it must be.
BLOCKS = {
    "a mixer without a state": {
        "mixer.q_proj.weight": (MATRIX, "attention.query"),
        "mixer.k_proj.weight": (MATRIX, "attention.key"),
        "mixer.o_proj.weight": (MATRIX, "attention.output"),
    },
    "a mixer with one": {
        "mixer.in_proj.weight": (MATRIX, "recurrent.input"),
        "mixer.A_log": (VECTOR, "recurrent.decay"),
        "mixer.conv1d.weight": (KERNEL, "recurrent.convolution"),
    },
    "a mixer of experts": {
        "mixer.gate.weight": ((2, 8), "router"),
        "mixer.experts.0.up_proj.weight": (MATRIX, "expert.up"),
    },
    "attention beside a decay": {
        "self_attn.q_proj.weight": (MATRIX, "recurrent"),
        "self_attn.A_log": (VECTOR, "recurrent.decay"),
        "self_attn.q_conv1d.weight": (KERNEL, "recurrent.convolution"),
        "mlp.up_proj.weight": (MATRIX, "feed_forward.up"),
    },
    "RWKV": {
        "attention.key.weight": (MATRIX, "recurrent"),
        "attention.receptance.weight": (MATRIX, "recurrent"),
        "attention.time_decay": (VECTOR, "recurrent.decay"),
        "feed_forward.key.weight": (MATRIX, "feed_forward.up"),
    },
    "attention with a time step": {
        "self_attn.q_proj.weight": (MATRIX, "attention.query"),
        "self_attn.dt_proj.weight": (MATRIX, "attention"),
    },
    "a Sequential": {
        "proj.0.weight": ((8, 8, 3), "convolution"),
        "proj.0.bias": (VECTOR, "convolution"),
        "proj.1.weight": (VECTOR, "norm"),
        "proj.1.bias": (VECTOR, "norm"),
    },
    "experts by their shapes": {
        "moe.gate.weight": ((4, 8), "router"),
        "moe.up_proj.weight": ((4, 16, 8), "expert.up"),
        "share_expert.up_proj.weight": ((16, 8), "shared_expert.up"),
    },
    "a feed-forward network by its shapes": {
        "norm.weight": (VECTOR, "norm"),
        "zork.weight": ((32, 8), "feed_forward.up"),
        "frob.weight": ((8, 32), "feed_forward.down"),
    },
    "a bottleneck is none": {
        "norm.weight": (VECTOR, "norm"),
        "zork.weight": ((2, 8), None),
        "frob.weight": ((8, 2), None),
    },
    "attention by its parts": {
        "zork.query.weight": (MATRIX, "attention.query"),
        "zork.key.weight": (MATRIX, "attention.key"),
        "zork.dense.weight": (MATRIX, "attention.output"),
    },
    "a Q-Former": {
        "intermediate_query.dense.weight": (MATRIX, "feed_forward.up"),
        "output_query.dense.weight": (MATRIX, "feed_forward.down"),
    },
    "kernels that do another job": {
        "attn.to_q.weight": ((8, 8, 1, 1), "attention.query"),
        "mlp.dwconv.weight": ((8, 1, 3, 3), "convolution"),
    },
}


def layers(path):
    return {name: tensor["layer"] for name, tensor in document(path)["tensors"].items()}


@pytest.mark.parametrize("block", BLOCKS.values(), ids=BLOCKS)
def test_a_block_is_read_as_a_whole(tmp_path, block):
    path = write_layout(tmp_path / "m", {f"layers.0.{name}": shape for name, (shape, _) in block.items()})
    assert layers(path) == {f"layers.0.{name}": layer for name, (_, layer) in block.items()}


def test_blocks_of_one_stack_are_read_apart(tmp_path):
    shapes = {f"layers.{n}.self_attn.{side}_proj.weight": MATRIX for n in (0, 1) for side in "qk"}
    report = document(write_layout(tmp_path / "m", shapes | {"layers.1.self_attn.A_log": VECTOR}))
    assert {row["name"]: row["weights"] for row in report["roles"]} == {"Attention": 128, "Recurrent": 136}


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("attentions.0.out_lin.weight", "attention.output"),
        ("ffns.0.lin1.weight", "feed_forward.up"),
        ("conv_layers.0.bias", "convolution"),
        ("multi_modal_projector.linear_1.weight", "projector"),
        ("visual.merger.mlp.0.weight", "projector"),
        ("gemma_expert.layers.0.mlp.up_proj.weight", "feed_forward.up"),
    ],
)
def test_what_a_layer_lies_in_counts(tmp_path, name, layer):
    twin = name.replace(".0.", ".1.") if name.count(".") < 4 or "layers" in name else name
    assert layers(write_layout(tmp_path / "m", {name: MATRIX, twin: MATRIX}))[name] == layer


def test_llama_cpp_keeps_linear_attention_under_attentions_names(tmp_path):
    blocks = (
        ("attn_qkv", "ssm_a", "ssm_out"),
        ("attn_qkv", "attn_output"),
        ("attn_qkv", "ssm_a", "ssm_in", "ssm_out"),
    )
    tensors = {f"blk.{n}.{name}.weight": ones(8, 8) for n, names in enumerate(blocks) for name in names}
    found = layers(write_gguf(tmp_path / "m.gguf", tensors))
    assert [found[f"blk.{n}.attn_qkv.weight"] for n in range(3)] == [
        "recurrent",
        *["attention.query_key_value"] * 2,
    ]
