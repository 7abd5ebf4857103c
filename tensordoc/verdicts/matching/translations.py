"""A layer's name is translated to one spelling, whichever program or trainer wrote it."""

import re
from collections.abc import Container
from typing import NamedTuple

from tensordoc.knowledge import namings
from tensordoc.knowledge.families import FAMILIES

# This is Stable Diffusion's UNet, apart from the numbering of its blocks.
_UNET_STEM = {
    "input_blocks_0_0": "conv_in",
    "out_0": "conv_norm_out",
    "out_2": "conv_out",
    "time_embed_0": "time_embedding_linear_1",
    "time_embed_2": "time_embedding_linear_2",
    "label_emb_0_0": "add_embedding_linear_1",
    "label_emb_0_2": "add_embedding_linear_2",
}
_RESIDUAL_LAYERS = {
    "in_layers_0": "norm1",
    "in_layers_2": "conv1",
    "emb_layers_1": "time_emb_proj",
    "out_layers_0": "norm2",
    "out_layers_3": "conv2",
    "skip_connection": "conv_shortcut",
}
_MIDDLE = {"0": "resnets_0", "1": "attentions_0", "2": "resnets_1"}

# This gives how a fused layer's name ends, and how those of its pieces do, in the order of its rows.
_FUSED = {
    "attn_to_qkv_mlp_proj": ("attn_to_q", "attn_to_k", "attn_to_v", "proj_mlp"),
    "to_qkv": ("to_q", "to_k", "to_v"),
    "add_qkv_proj": ("add_q_proj", "add_k_proj", "add_v_proj"),
    "qkv_proj": ("q_proj", "k_proj", "v_proj"),
    "W_pack": ("q_proj", "k_proj", "v_proj"),
    "gate_up_proj": ("gate_proj", "up_proj"),
    "img_mlp_gate_up": ("img_mlp_gate_layer", "img_mlp_proj"),
    # These layer ids serve names that are matched by their meaning.
    ".query_key_value": (".query", ".key", ".value"),
    ".key_value": (".key", ".value"),
    ".gate_up": (".gate", ".up"),
}
# These modulation layers hold a shift and then a scale. Each has its name in diffusers, which puts the scale first.
SWAPPED_BY_DIFFUSERS = {
    "final_layer.adaLN_modulation.1": "norm_out.linear",
    "context_block.adaLN_modulation.1": "norm1_context.linear",
}
# This is the output layer that goes with a query. It has as many inputs as the query has outputs.
AFTER_QUERY = {"to_q": "to_out_0", "q_proj": "o_proj", ".query": ".output"}


# The first naming that applies to a name is used, whatever the model's family.
_NAMINGS = [*{naming.start: naming for row in FAMILIES for naming in row.namings}.values(), *namings.SHARED]


class Depths(NamedTuple):
    """These counts are needed to turn one numbering of blocks into another."""

    residual_blocks: int  # in each descending stage of a UNet
    vae_stages: int


def depths_of(names: Container[str]) -> Depths:
    """Counts the depths from a model's names, and falls back on the usual ones."""

    def count(*patterns: str, start: int = 0) -> int:
        found = 0
        while any(pattern.format(start + found) in names for pattern in patterns):
            found += 1
        return found

    blocks = count("down_blocks_0_resnets_{}_conv1") or count("input_blocks_{}_0_in_layers_2", start=1)
    stages = count("decoder_up_blocks_{}_resnets_0_conv1", "decoder_up_{}_block_0_conv1")
    return Depths(residual_blocks=blocks or 2, vae_stages=stages or 4)


def translate(name: str, depths: Depths) -> str:
    if name in _UNET_STEM:
        return _UNET_STEM[name]
    if name.startswith(("input_blocks_", "middle_block_", "output_blocks_")):
        return _unet_block(name, depths.residual_blocks + 1)
    if stage := re.fullmatch(r"decoder_up_(\d{1,4})_(.+)", name):  # The original VAE runs its last stage first.
        name = f"decoder_up_{depths.vae_stages - 1 - int(stage[1])}_{stage[2]}"
    for start, rules in _NAMINGS:
        if re.match(start, name):
            for pattern, replacement in rules.items():
                name = re.sub(pattern, replacement, name)
            break
    return name


def _unet_block(name: str, steps_in_stage: int) -> str:
    """The original numbers its steps straight through, and diffusers groups them into stages."""
    if middle := re.fullmatch(r"middle_block_([012])_(.+)", name):
        return f"mid_block_{_MIDDLE[middle[1]]}_{_RESIDUAL_LAYERS.get(middle[2], middle[2])}"
    found = re.fullmatch(r"(input|output)_blocks_(\d{1,4})_(\d)_(.+)", name)
    if not found:
        return name
    half, number, position, layer = found.groups()
    direction, first = ("down", 1) if half == "input" else ("up", 0)
    stage, step = divmod(int(number) - first, steps_in_stage)
    if layer in ("op", "conv"):
        return f"{direction}_blocks_{stage}_{direction}samplers_0_conv"
    kind = "resnets" if position == "0" else "attentions"
    return f"{direction}_blocks_{stage}_{kind}_{step}_{_RESIDUAL_LAYERS.get(layer, layer)}"


def pieces_of(name: str) -> tuple[str, ...]:
    """Returns the separate layers that a fused one holds. Any other is its own one piece."""
    for fused, pieces in _FUSED.items():
        if name.endswith(fused):
            return tuple(name.removesuffix(fused) + piece for piece in pieces)
    return (name,)
