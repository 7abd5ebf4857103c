"""What stands in for a diagram, and what a summary keeps back, where names tell too little."""

import pytest

import tensordoc
from tensordoc.documents.diagram.build import ORDER_NOT_KNOWN

from helpers.builders import write_layout

UNORDERED = {f"{name}.weight": (64, 64) for name in ("apple", "pear", "plum")}


def test_one_line_stands_in_for_the_diagram_in_every_output(tmp_path):
    report = tensordoc.describe(write_layout(tmp_path / "model.safetensors", UNORDERED))
    assert (report.to_dict()["diagram"], report.to_dict()["no_diagram"]) == (None, ORDER_NOT_KNOWN)
    for output in (report.to_markdown(), report.to_html(), report._repr_html_()):
        assert output.count("would give a picture") == 1
    with pytest.raises(tensordoc.TensordocError, match="an ONNX export, or inputs= in Python"):
        report.to_svg()


def test_heads_with_matrices_of_their_own_are_not_grouped_queries(tmp_path):
    block = {f"sa.heads.{n}.{part}.weight": (16, 64) for n in range(4) for part in ("query", "key", "value")}
    block |= {"sa.proj.weight": (64, 64), "ffwd.net.0.weight": (256, 64), "ffwd.net.2.weight": (64, 256)}
    shapes = {f"blocks.{n}.{name}": shape for n in range(2) for name, shape in block.items()}
    masks = {f"blocks.{n}.sa.heads.{head}.tril": (32, 32) for n in range(2) for head in range(4)}
    report = tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes | masks))
    assert "with self-attention" in report.summary
    assert report.to_dict()["totals"]["parameters"] == sum(rows * columns for rows, columns in shapes.values())


def test_one_large_block_among_others_is_no_depth(tmp_path):
    shapes = {f"layer1.{block}.conv{n}.weight": (8, 8, 3, 3) for block in range(2) for n in (1, 2)}
    shapes |= {"layer2.conv1.weight": (32, 8, 3, 3), "layer2.conv2.weight": (32, 32, 3, 3), "fc.weight": (10, 32)}
    assert "1 block" not in tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes)).summary
