import re

import pytest

import tensordoc

from helpers import layouts
from helpers.builders import ones, write_gguf, write_layout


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


def test_a_model_of_one_type_has_no_row_or_table_for_it(tmp_path):
    report = report_of(tmp_path, layouts.language_model(2))
    for text in (report.to_markdown(), report.to_html(), report.to_text()):
        assert "in F16" in text
        assert not re.search("Quantisation|Tensor [Tt]ypes|Landmarks", text)
    assert 'id="types"' not in report.to_html()
    assert report.to_dict()["quantisation"] == "F16"


def test_an_importance_matrix_gives_its_dataset_and_chunks_and_no_parameters(tmp_path):
    tensors = {"blk.0.attn_q.weight.in_sum2": ones(1, 8), "blk.0.attn_q.weight.counts": ones(1, 1)}
    metadata = {"general.type": "imatrix", "imatrix.datasets": ["wiki.txt"], "imatrix.chunk_count": 12}
    report = tensordoc.describe(write_gguf(tmp_path / "imatrix.gguf", tensors, metadata))
    assert (glance(report)["dataset"], glance(report)["chunks"]) == ("wiki.txt", "12")
    assert "Parameters" not in report.to_text() + report.to_html()
