"""The diagram in a browser."""

import pytest
from playwright.sync_api import expect

import tensordoc

from helpers.zoo import ZOO

# Pairs of texts that overlap, texts that leave their box, and the size of the smallest letters on the screen.
MEASURE = """svg => {
  const texts = [...svg.querySelectorAll("text")].map((text) => [text, text.getBoundingClientRect()]);
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
  const faults = texts.filter(([text, own]) => {
    const box = (text.parentNode.querySelector("rect") ?? svg).getBoundingClientRect();
    const isCut = !text.parentNode.matches(".frame") && (own.left < box.left || own.right > box.right);
    return isCut || texts.some(([other, theirs]) => other !== text && overlap(own, theirs));
  });
  const sizes = texts.map(([text]) => parseFloat(getComputedStyle(text).fontSize) * svg.getScreenCTM().a);
  return [faults.map(([text]) => text.textContent), Math.min(...sizes)];
}"""


def page_of(new_page, folder, name, **options):
    page = new_page(**options)
    page.set_content(tensordoc.describe(ZOO[name].write(folder)).to_html())
    return page


@pytest.mark.parametrize("name", ["deepseek", "gemma3-vision", "unet", "two-stream-denoiser"])
def test_no_text_overlaps_or_is_cut_or_shrinks_away(new_page, tmp_path, name):
    page = page_of(new_page, tmp_path, name)
    for width in (1280, 820, 390):
        page.set_viewport_size({"width": width, "height": 800})
        faults, smallest = page.locator("svg.diagram:visible").evaluate(MEASURE)
        assert faults == []
        assert smallest >= 8.5


def test_a_box_leads_to_all_of_its_tensors(new_page, tmp_path):
    page = page_of(new_page, tmp_path, "llama")
    page.locator("svg.diagram a", has_text="Gated feed-forward").click()
    names = page.locator(".matches tbody tr")
    expect(names).to_have_count(9)
    assert all(".mlp." in name for name in names.all_inner_texts())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_role_has_one_colour_in_the_diagram_and_the_charts(new_page, tmp_path, scheme):
    page = page_of(new_page, tmp_path, "deepseek", color_scheme=scheme)
    colours = tensordoc.describe(tmp_path)._page.pictures.role_colours
    for role, style in (("Attention", "attention"), ("Experts", "expert"), ("Embeddings", "embedding")):
        in_diagram = page.locator(f"g.{style} .box").first.evaluate("box => getComputedStyle(box).stroke")
        assert (
            page.locator(f"rect.c{colours[role]}").first.evaluate("bar => getComputedStyle(bar).fill") == in_diagram
        )
