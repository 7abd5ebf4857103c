"""The page of a comparison, in a real browser."""

import pytest
from playwright.sync_api import expect

import tensordoc

from helpers import layouts
from helpers.builders import noise
from helpers.conversions import weights_of

MODEL = weights_of(layouts.language_model(4))
WORST = "model.layers.2.mlp.up_proj.weight"
TUNED = {
    name: each + noise(*each.shape, seed=77) / (100 if name == WORST else 1000) for name, each in MODEL.items()
}


@pytest.fixture
def page(new_page, tmp_path):
    def show(before=MODEL, after=TUNED, **options):
        (tmp_path / "diff.html").write_text(tensordoc.diff(before, after, values=True).to_html())
        opened = new_page(**options)
        opened.goto((tmp_path / "diff.html").as_uri())
        return opened

    return show


def test_a_cell_gives_its_figures_by_key_and_leads_to_its_row(page):
    shown = page()
    assert WORST in shown.locator("rect.worst").text_content()
    shown.locator('.map a[tabindex="0"]').focus()
    shown.keyboard.press("ArrowRight")
    expect(shown.locator(".readout")).to_contain_text(
        "model.layers.1.input_layernorm.weight: A F32, B F32, Error 0.0"
    )
    shown.keyboard.press("Enter")
    expect(shown.locator("tr:target")).to_be_in_viewport()
    assert "model.layers.1.input_layernorm" in shown.locator("tr:target").text_content()


def test_every_tensor_has_a_row_and_the_filter_finds_it(page):
    shown = page()
    assert shown.locator("#values tbody tr").count() == len(MODEL)
    shown.fill("#filter", "layernorm")
    expect(shown.locator("#values tbody tr:visible")).to_have_count(8)


def test_the_map_of_names_has_the_filter(page):
    shown = page(after={f"w{number}x": each for number, each in enumerate(MODEL.values())})
    shown.fill("#filter", "layers.2.mlp.up_proj")
    expect(shown.locator("#names tbody tr:visible")).to_have_count(1)


def test_a_phones_first_screen_shows_how_the_two_differ(page):
    shown = page(viewport={"width": 390, "height": 660})
    expect(shown.locator(".answer")).to_be_in_viewport(ratio=1)
    expect(shown.locator(".map svg").first).to_be_in_viewport(ratio=1)


def test_a_tiny_error_is_painted_pale():
    slight = MODEL | {WORST: MODEL[WORST] * (1 + 1e-6)}
    page = tensordoc.diff(MODEL, slight, values=True).to_html()
    assert ('<rect class="shade-1 worst"' in page, '<rect class="shade-8' in page) == (True, False)
