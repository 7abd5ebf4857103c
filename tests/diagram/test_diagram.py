import re
from xml.etree import ElementTree

import pytest

import tensordoc

from helpers import layouts
from helpers.builders import write_layout


def report_of(tmp_path, shapes, config=None, **options):
    configs = {"config": config} if config else {}
    return tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes, **configs), **options)


def words(report):
    return [" ".join(re.sub("[│┌┐└┘─═]", " ", line).split()) for line in report.diagram.text.splitlines()]


def in_order(report, *texts):
    positions = [report.diagram.text.index(text) for text in texts]
    return positions == sorted(positions)


def test_a_stack_is_drawn_once_and_opened(tmp_path):
    lines = [line for line in words(report_of(tmp_path, layouts.language_model(4), layouts.config(4))) if line]
    assert lines == [
        "Token embedding 1,000 tokens \N{MULTIPLICATION SIGN} 64 64K",
        "↓",
        "Block \N{MULTIPLICATION SIGN} 4 164K",
        "RMSNorm",
        "↓ Grouped-query attention 8 heads of 8, 2 key-value heads 10.2K",
        "↓ RMSNorm",
        "↓ Gated feed-forward network 64 → 160 → 64 30.7K",
        "↓ RMSNorm",
        "↓ Output uses the token embedding's matrix",
    ]


def test_each_kind_of_block_is_shown_where_it_stands(tmp_path):
    report = report_of(tmp_path, layouts.language_model(8, with_experts=range(3, 8)))
    assert in_order(report, "Dense block", "(blocks 0-2)", "Expert block", "(blocks 3-7)", "Router", "4 experts")


def test_a_hybrid_shows_its_pattern(tmp_path):
    report = report_of(tmp_path, layouts.language_model(8, linear=(0, 1, 2, 4, 5, 6)))
    assert in_order(report, "A: Linear attention", "B: Grouped-query attention", "order: AAABAAAB")


def test_sliding_and_full_layers_differ_though_their_tensors_do_not(tmp_path):
    config = layouts.config(4, sliding_window=512, layer_types=["sliding_attention", "full_attention"] * 2)
    report = report_of(tmp_path, layouts.language_model(4), config)
    assert in_order(report, "Sliding-window attention", "sees 512 tokens", "Full attention", "order: ABAB")


def test_components_stand_in_the_order_of_flow_and_not_of_the_file(tmp_path):
    report = report_of(tmp_path, layouts.detector())
    assert in_order(report, "ENCODER", "DECODER", "Cross-attention", "BOUNDING BOX", "64 → 64 → 64 → 4")
    assert not next(line for line in words(report) if "Query embedding" in line).startswith("↓")


def test_parts_of_unknown_order_have_no_arrows(tmp_path):
    shapes = {f"{name}.{n}.mix.weight": (8, 8) for name in ("zork_blocks", "frob_blocks") for n in range(3)}
    report = report_of(tmp_path, shapes)
    assert "↓" not in report.diagram.text
    assert "<path" not in report.to_svg()
    assert "the order of these parts is not known" in report.diagram.caption


def test_a_bare_matrix_is_given_no_direction(tmp_path):
    shapes = layouts.language_model(2, prefix="language_model.model") | layouts.vision_tower()
    report = report_of(tmp_path, shapes | {"multi_modal_projector.mm_input_projection_weight": (48, 96)})
    assert "Projector" in report.diagram.text
    assert "96 →" not in report.diagram.text


@pytest.mark.parametrize("pattern", ["tower{}.layers.{}.attn.q.weight", "model.stack{}_blocks.{}.attn.q.weight"])
def test_hundreds_of_stacks_stay_within_bounds(tmp_path, pattern):
    names = [first + second for first in "abcdefghijklmnopqrst" for second in "abcdefghijklmnopqrst"]
    report = report_of(tmp_path, {pattern.format(name, n): (8, 8) for name in names for n in range(2)})
    assert len(words(report)) < 120
    assert "more" in report.diagram.text


def test_names_from_a_file_stay_text_and_within_80_columns(tmp_path):
    name = "<script>```\x1b\ufffe&" + "漢" * 100
    report = report_of(tmp_path, {f"{name}.layers.{n}.{name}.weight": (8, 8) for n in range(2)}, title=name)
    assert all(len(line) + line.count("漢") <= 80 for line in report.diagram.text.splitlines())
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.fromstring(report.to_svg()).iter()}
    assert tags <= {"svg", "title", "desc", "style", "rect", "text", "g", "path"}


@pytest.mark.parametrize("options", [{}, {"detail": "folded"}, {"detail": "summary"}, {"match": "layers.2"}])
def test_every_link_on_the_page_leads_somewhere(tmp_path, options):
    page = report_of(tmp_path, layouts.detector(), **options).to_html()
    links = re.findall('href="#([^"]+)"', page[page.index('id="diagram"') :].partition("</section>")[0])
    assert set(links) <= set(re.findall('id="([^"]+)"', page))
    assert options or "t-model_decoder_layers_0_fc1_weight" in links


def test_svg_is_written_alone_and_only_for_one_model(run, tmp_path):
    path = write_layout(tmp_path / "a.safetensors", layouts.resnet())
    assert run(path, "-o", tmp_path / "a.svg").status == 0
    assert (tmp_path / "a.svg").read_text(encoding="utf-8") == tensordoc.describe(path).to_svg()
    adapter = write_layout(tmp_path / "b.safetensors", {"q.lora_A.weight": (2, 8), "q.lora_B.weight": (8, 2)})
    for arguments, cause in (([tmp_path], "found 2 models"), ([adapter], "no layers of a model to draw")):
        result = run(*arguments, "--svg")
        assert (result.status, result.out) == (2, "")
        assert cause in result.err


def test_a_stack_of_empty_tensors_is_not_drawn(tmp_path):
    report = report_of(tmp_path, {f"h.{n}.weight": (2, 0) for n in range(2)})
    assert report.diagram is None
    assert "Diagram" not in report.to_markdown()


def test_stacks_that_may_take_turns_have_no_arrows_between_their_blocks(tmp_path):
    shapes = {}
    for number, width in enumerate((8, 16, 32)):
        shapes[f"encoder.patch_embeddings.{number}.proj.weight"] = (width, width, 3, 3)
        shapes[f"encoder.patch_embeddings.{number}.layer_norm.weight"] = (width,)
        shapes[f"encoder.block.{number}.attention.query.weight"] = (width, width)
    lines = words(report_of(tmp_path, shapes))
    assert sum("patch embedding block" in line for line in lines) == 3
    assert "↓" not in lines


@pytest.mark.parametrize(("blocks", "panels"), [(3, 3), (6, 1)])
def test_many_blocks_that_differ_only_in_size_share_a_panel(tmp_path, blocks, panels):
    shapes = {f"blocks.{n}.conv.weight": (8 + n, 8, 3) for n in range(blocks)}
    assert report_of(tmp_path, shapes).diagram.text.count("┌") == panels
