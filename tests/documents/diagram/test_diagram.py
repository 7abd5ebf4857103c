"""A model's diagram in each output."""

import re
from xml.etree import ElementTree

import pytest

import tensordoc

from helpers import layouts
from helpers.builders import write_layout
from helpers.zoo import ZOO


def report_of(tmp_path, shapes, **options):
    return tensordoc.describe(write_layout(tmp_path / "model.safetensors", shapes), **options)


@pytest.mark.parametrize("name", ZOO)
def test_the_text_shows_every_node_within_80_columns_and_60_lines(tmp_path, name):
    diagram = tensordoc.describe(ZOO[name].write(tmp_path)).diagram
    lines = diagram.text.splitlines()
    assert len(lines) <= 60
    assert max(map(len, lines)) <= 80
    assert len(re.findall("[○●⊕]", diagram.text)) == len(diagram.to_dict()["nodes"])


@pytest.mark.parametrize("pattern", ["tower{}.layers.{}.attn.q.weight", "model.stack{}_blocks.{}.attn.q.weight"])
def test_hundreds_of_stacks_stay_within_bounds(tmp_path, pattern):
    names = [first + second for first in "abcdefghijklmnopqrst" for second in "abcdefghijklmnopqrst"]
    stacks = {pattern.format(name, n): (8, 8) for name in names for n in range(2)}
    report = report_of(tmp_path, layouts.language_model(4) | stacks)
    assert len(report.diagram.text.splitlines()) <= 60
    assert "Not drawn" in report.diagram.caption


def test_names_from_a_file_stay_text_and_within_80_columns(tmp_path):
    name = "<script>```\x1b\ufffe&" + "漢" * 100
    report = report_of(tmp_path, {f"{name}.layers.{n}.{name}.weight": (8, 8) for n in range(2)}, title=name)
    assert all(len(line) + line.count("漢") <= 80 for line in report.diagram.text.splitlines())
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.fromstring(report.to_svg()).iter()}
    assert tags <= {"svg", "title", "desc", "style", "rect", "text", "g", "path"}


@pytest.mark.parametrize("number", ["²", "٣", "9" * 2000], ids=["raised", "arabic", "long"])
def test_an_odd_number_is_only_a_name(tmp_path, number):
    shapes = {f"{number}.layers.{n}.weight": (8, 8) for n in range(2)} | {f"blocks.{number}.weight": (8, 8)}
    assert "None" not in report_of(tmp_path, layouts.language_model(2) | shapes).diagram.text


def test_a_name_in_the_caption_stays_text(tmp_path):
    report = report_of(tmp_path, layouts.language_model(4) | {"<b>[x](y)\x1b\n#.weight": (64, 64)})
    markdown = report.to_markdown().partition("Not drawn: ")[2].partition("of the weights")[0]
    assert not re.search(r"(?<!\\)[<\[]|[\x1b\n]", markdown)
    assert "<b>[x]" in "".join(ElementTree.fromstring(report.to_svg()).itertext())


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
