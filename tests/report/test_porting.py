import pytest

import tensordoc

from helpers import layouts
from helpers.builders import write_layout


def report_of(tmp_path, shapes, metadata=None, **configs):
    return tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes, metadata, **configs))


def glance(report):
    return {fact.key: fact.value for fact in report.glance}


@pytest.mark.parametrize(
    ("shapes", "row"),
    [(layouts.detector(), "2 Encoder Blocks and 3 Decoder Blocks"), (layouts.resnet(), "3 Stages of 2+2+2 Blocks")],
)
def test_the_structure_row_follows_the_flow_and_joins_stages(tmp_path, shapes, row):
    assert glance(report_of(tmp_path, shapes))["structure"] == row


@pytest.mark.parametrize(("shape", "order"), [((8, 24), "inputs x outputs"), ((24, 8), "outputs x inputs")])
def test_conv1d_matrices_are_said_to_be_inputs_by_outputs(tmp_path, shape, order):
    markdown = report_of(tmp_path, {f"h.{n}.attn.c_attn.weight": shape for n in range(2)}).to_markdown()
    assert [text for text in ("inputs x outputs", "outputs x inputs") if text in markdown] == [order]
