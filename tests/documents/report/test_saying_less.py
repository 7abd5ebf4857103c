import re

import pytest

import tensordoc

from helpers import layouts
from helpers.builders import LOHA, PEBBLE, noise, ones, table_rows, write_gguf, write_layout


def documents(report):
    return report.to_markdown(), report.to_html(), report.to_text()


def captions(text):
    return re.findall(r"(?m)^  (\S.{16}) \S", text.split("\n\n")[1])


def test_the_number_of_blocks_is_in_the_summary_and_the_diagram_and_in_no_row():
    report = tensordoc.describe(PEBBLE)
    markdown = report.to_markdown()
    assert "4 blocks" in markdown and "Block \N{MULTIPLICATION SIGN} 4" in markdown
    assert not {"Structure", "Layers", "Size", "Quantisation"} & {row[0] for row in table_rows(markdown)}
    assert {"structure", "size", "layers"} <= {fact.key for fact in report.glance + report.architecture_facts}


@pytest.mark.parametrize(
    ("path", "rows"),
    [
        (PEBBLE, "Architecture, Parameters, Importance matrix, Licence, Tensors, File, Memory"),
        (LOHA, "Parameters, Tensors, File, Base family, Alpha, Scale, Key dialect, Targets, Likely triggers"),
    ],
)
def test_the_terminal_has_only_rows_that_add_to_its_sentences(path, rows):
    assert [each.strip() for each in captions(tensordoc.describe(path).to_text(width=200))] == rows.split(", ")


def test_plain_floats_have_no_bits_per_weight_whatever_their_buffers(tmp_path):
    shapes = layouts.language_model(2) | {"model.embeddings.position_ids": ("I64", 1, 2048)}
    report = tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes))
    for text in documents(report):
        assert not re.search("[Bb]its per [Ww]eight|BPW|Quantisation|Tensor [Tt]ypes", text)
    assert report.to_dict()["totals"]["bits_per_weight"] > 16


@pytest.mark.parametrize(
    ("type_name", "metadata", "value"),
    [
        ("Q4_0", {"quantize.imatrix.dataset": "wiki.txt"}, "used, measured on wiki.txt"),
        ("Q4_0", {}, "none recorded"),
        ("F16", {}, None),
    ],
)
def test_a_quant_says_whether_an_importance_matrix_was_used(tmp_path, type_name, metadata, value):
    path = write_gguf(tmp_path / "m.gguf", {"blk.0.ffn_up.weight": (noise(32, 64), type_name)}, metadata)
    markdown, page, text = documents(tensordoc.describe(path))
    assert {row[0]: row[1] for row in table_rows(markdown)}.get("Importance matrix") == value
    assert ("importance matrix" in page, "Importance matrix" in text) == (bool(value), bool(value))


def test_markdown_says_which_blocks_have_which_type():
    markdown = tensordoc.describe(PEBBLE).to_markdown()
    rows = table_rows(markdown.partition("## Types by Block")[2].partition("##")[0])
    down = 'Feed-Forward Network "Down"'
    assert [row for row in rows if row[2] != "all"][1:] == [[down, "Q4_0", "1-2"], [down, "Q8_0", "0, 3"]]
    assert len(rows) == 9


def test_no_section_says_that_it_is_empty_or_leaves_an_anchor(tmp_path):
    markdown, page, _ = documents(tensordoc.describe(write_layout(tmp_path / "m", layouts.language_model(2))))
    assert "Metadata" not in markdown and ">Metadata<" not in page
    assert [page.count(f'id="{anchor}"') for anchor in ("metadata", "types", "map", "structure")] == [0, 0, 0, 1]


def test_llama_cpps_names_need_no_landmarks(tmp_path):
    tensors = {f"blk.{n}.attn_{layer}.weight": ones(8) for n in range(2) for layer in ("q_norm", "k_norm")}
    assert "Landmarks" not in tensordoc.describe(write_gguf(tmp_path / "m.gguf", tensors)).to_markdown()


def test_an_importance_matrix_has_no_table_of_weights(tmp_path):
    tensors = {f"blk.0.{layer}.weight.in_sum2": ones(1, 8) for layer in ("attn_q", "ffn_up")}
    for text in documents(
        tensordoc.describe(write_gguf(tmp_path / "i.gguf", tensors, {"general.type": "imatrix"}))
    ):
        assert not re.search("Where the [Ww]eights|BPW|unknown", re.sub("(?s)<script.*</script>", "", text))


def test_packed_elements_and_their_type_are_explained(tmp_path):
    name = "model.layers.0.mlp.experts.down_proj"
    shapes = {
        f"{name}_blocks": ("U8", 2, 64, 2, 16),
        f"{name}_scales": ("U8", 2, 64, 2),
        "model.norm.weight": (64,),
    }
    markdown, page, text = documents(tensordoc.describe(write_layout(tmp_path / "m", shapes)))
    assert "U8 (packed MXFP4)" in markdown and "U8 (packed MXFP4)" in text
    for document in (markdown, page):
        assert "fewer than the 8.26K parameters, because each packed element of U8 holds several" in document


def test_a_few_buffers_are_mentioned_beside_the_elements_and_many_at_the_top(tmp_path):
    markdown, page, text = documents(tensordoc.describe(LOHA))
    assert markdown.index("Parameters leave out 8") > markdown.index("Total number of elements")
    assert (page.count("Parameters leave out 8"), "leave out" in text, "`buffers`" in markdown) == (1, False, False)
    shapes = layouts.language_model(2) | {"model.embeddings.position_ids": ("I64", 1, 2048)}
    report = tensordoc.describe(write_layout(tmp_path / "m", shapes))
    assert "## Notes\n\n- Parameters leave out 2,048" in report.to_markdown()


def test_tokens_without_ids_get_no_column_for_them(tmp_path):
    path = write_layout(tmp_path / "model.safetensors", layouts.language_model(2))
    (tmp_path / "tokenizer_config.json").write_text('{"mask_token": "[MASK]"}')
    assert ["Mask", "[MASK]"] in table_rows(tensordoc.describe(path).to_markdown())


def lora(folder, *ranks):
    shapes = {}
    for block, rank in enumerate(ranks):
        shapes[f"layers.{block}.q_proj.lora_A.weight"] = (rank, 8)
        shapes[f"layers.{block}.q_proj.lora_B.weight"] = (8, rank)
    return tensordoc.describe(write_layout(folder / "m.safetensors", shapes))


def test_ranks_are_drawn_only_where_they_differ(tmp_path):
    assert ["Rank by block" in lora(tmp_path, 2, rank).to_html() for rank in (2, 4)] == [False, True]


def test_an_adapter_has_no_landmarks(tmp_path):
    model = write_layout(tmp_path / "a", {"time_embed.0.weight": (8, 8)})
    factors = {"time_embed.0.lora_A.weight": (2, 8), "time_embed.0.lora_B.weight": (8, 2)}
    reports = map(tensordoc.describe, (model, write_layout(tmp_path / "b", factors)))
    assert ["Landmarks" in report.to_markdown() for report in reports] == [True, False]
