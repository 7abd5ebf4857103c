"""What a box or a frame says holds for all that is in it, and no major part is missing."""

import re
from itertools import pairwise

import pytest

import tensordoc
from tensordoc.analysis.blocks.block import Block
from tensordoc.analysis.network.tree import OpenBlock
from tensordoc.documents.diagram.panels import where
from tensordoc.render.drawing.layout import Layout

from helpers import layouts
from helpers.builders import write_layout
from helpers.zoo import ZOO


@pytest.fixture
def report_of(tmp_path):
    return lambda shapes, **configs: tensordoc.describe(
        write_layout(tmp_path / "model.safetensors", shapes, **configs)
    )


def boxes_of(report):
    return {node.title: "; ".join(node.details) for node in report.diagram.graph.nodes}


def inverted_residuals(channels):
    shapes = {"features.0.0.weight": (channels[0], 3, 3, 3), "classifier.weight": (10, channels[-1])}
    for number, (taken, given) in enumerate(pairwise(channels), 1):
        kernels = ((6 * taken, taken, 1, 1), (6 * taken, 1, 3, 3), (given, 6 * taken, 1, 1))
        shapes |= {f"features.{number}.conv.{n}.weight": shape for n, shape in enumerate(kernels)}
    return shapes


def test_a_run_of_blocks_has_the_channels_of_each(report_of):
    boxes = boxes_of(report_of(inverted_residuals([8, 16, 16, 16, 32])))
    assert boxes["Blocks 1-3"].startswith("3 blocks, 16 channels")
    assert boxes["Block 4"] == "32 channels"


def test_a_run_of_unlike_blocks_has_a_range(report_of):
    assert boxes_of(report_of(inverted_residuals(range(8, 20))))["Blocks 3-5"].startswith(
        "3 blocks, 11 to 13 channels"
    )


def test_a_transposed_convolution_is_told_by_its_bias(report_of):
    last = {"conv_out.weight": (64, 3, 4, 4), "conv_out.bias": (3,)}
    shapes = {name: shape for name, shape in layouts.resnet().items() if name != "fc.weight"} | last
    assert boxes_of(report_of(shapes))["4\N{MULTIPLICATION SIGN}4 transposed convolution"] == "3 channels"


def test_a_box_that_differs_between_blocks_has_a_range_of_parameters(report_of):
    shapes = layouts.language_model(4) | {"model.layers.0.self_attn.relative_attention_bias.weight": (128, 8)}
    assert "10.2K to 11.3K parameters" in boxes_of(report_of(shapes))["Grouped-query attention"]


def test_a_frame_counts_only_what_is_drawn_in_it(report_of):
    halves = layouts.plain_blocks("encoder", 2) | layouts.plain_blocks("decoder", 2, with_cross_attention=True)
    flow = report_of(halves | {"decoder.embed_tokens.weight": (1000, 64)}).diagram.graph.flow
    totals = {placed.frame.title: placed.frame.parameters for placed in Layout(flow.item, 800).frames}
    assert totals["Decoder"] == 2 * (8 * 64 * 64 + 2 * 256 * 64)


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ([2, 5, 8, 11, 14], "blocks 2, 5, … 14"),
        ([2, 5, 8, 10, 12, 14], "blocks 2, 5, 8, 10, 12, 14"),
        ([n for n in range(26) if n % 6 != 5], "blocks 0-4, 6-10, … 24-25"),
        ([n * n for n in range(2, 14)], "12 of the blocks"),
    ],
)
def test_an_ellipsis_stands_only_for_a_regular_series(numbers, words):
    assert where([OpenBlock(Block(number), None, {}) for number in numbers]) == words


def test_a_small_prompt_encoder_and_mask_decoder_are_drawn(report_of):
    small = {"prompt_encoder.point_embed.0.weight": (1, 64), "mask_decoder.mask_tokens.weight": (4, 64)}
    edges = report_of(layouts.vision_tower() | small).diagram.graph.edges
    assert {("Prompt encoder", "Mask decoder"), ("Mask decoder", "Masks")} <= {
        (edge.source.title, edge.target.title) for edge in edges
    }


def test_a_tiny_network_of_no_known_place_is_still_named(report_of):
    caption = report_of(layouts.language_model(4) | {"pose_encoder.weight": (2, 2)}).diagram.caption
    assert "Not drawn: pose_encoder" in caption


DENOISER = {"x_embedder.weight": (64, 16), "t_embedder.mlp.0.weight": (64, 32), "proj_out.weight": (16, 64)}


def test_refiner_blocks_are_not_hidden_in_the_patch_embedding(report_of):
    refiner = {
        name.replace(".layers", ""): shape for name, shape in layouts.plain_blocks("noise_refiner", 2).items()
    }
    boxes = boxes_of(report_of(DENOISER | refiner | layouts.plain_blocks("model", 3)))
    assert (boxes["Patch embedding"], boxes["Noise refiner"]) == ("16 → 64", "2 blocks; attention, feed-forward")


def test_a_fused_block_shows_its_feed_forward_half(report_of):
    block = {"attn.to_qkv_mlp_proj.weight": (576, 64), "attn.to_out.weight": (64, 256)}
    shapes = {f"single_transformer_blocks.{n}.{name}": shape for n in range(2) for name, shape in block.items()}
    assert "Attention and feed-forward" in boxes_of(report_of(DENOISER | shapes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rope_theta": 1e4}, "causal, RoPE"),
        ({"rope_theta": 1e4, "alibi": True}, "causal, ALiBi"),
        ({"rope_theta": 1e4, "no_rope_layers": [1, 0]}, "causal"),
        ({"rope_theta": 1e4, "is_causal": False}, "RoPE"),
    ],
)
def test_attention_says_what_is_sure_of_its_mask_and_positions(report_of, changes, words):
    report = report_of(layouts.language_model(2), config=layouts.config(2, **changes))
    assert boxes_of(report)["Grouped-query attention"].endswith(f"heads; {words}")


def test_latent_attention_has_its_ranks_without_a_config(tmp_path):
    specimen = ZOO["deepseek"]
    rank = specimen.shapes["model.layers.0.self_attn.kv_a_layernorm.weight"][0]
    report = tensordoc.describe(specimen.write(tmp_path, with_config=False))
    assert f"keys and values compressed to {rank:,}" in boxes_of(report)["Latent attention"]


@pytest.mark.parametrize(
    ("holder", "names", "title"),
    [
        ("mamba", "A_log D conv1d.weight in_proj.weight x_proj.weight", "Mamba"),
        ("mamba", "A_log D conv1d.weight in_proj.weight", "Mamba-2"),
        ("linear_attn", "A_log in_proj_ba.weight in_proj_qkvz.weight", "Gated DeltaNet"),
        ("linear_attn", "in_proj_qkvz.weight", "Linear attention"),
    ],
)
def test_a_mixer_has_its_own_name(report_of, holder, names, title):
    shapes = {name: shape for name, shape in layouts.language_model(2).items() if "self_attn" not in name}
    for name in (*names.split(), "out_proj.weight"):
        shapes |= {f"model.layers.{n}.{holder}.{name}": (64, 64) if "." in name else (8,) for n in range(2)}
    assert title in boxes_of(report_of(shapes))


def test_modules_of_unknown_order_are_not_drawn(report_of):
    assert report_of({f"{name}.weight": (64, 64) for name in ("apple", "pear")}).diagram is None


def test_a_tied_head_leads_to_the_embeddings_tensors(report_of):
    page = report_of(layouts.language_model(2), config=layouts.config(2)).to_html()
    links = {
        title: address
        for address, inside in re.findall(r'<a href="([^"]+)" data-node(.*?)</a>', page, re.DOTALL)
        for title in re.findall('class="title"[^>]*>([^<]+)', inside)
    }
    assert links["Output head"] == links["Token embedding"]


def test_a_minor_stack_gives_the_summary_no_depth(report_of):
    branch = {f"inception5b.branch2.{n}.conv.weight": (8, 8, 3, 3) for n in range(2)}
    assert "block" not in report_of(branch | {"aux1.fc1.weight": (512, 512)}).summary


def test_a_name_that_only_begins_like_clips_makes_no_text_encoder(report_of):
    shapes = layouts.plain_blocks("model", 2) | {"token_embedding_table.weight": (65, 64)}
    assert "text encoder" not in report_of(shapes).summary
