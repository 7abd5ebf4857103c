import json

import pytest
from playwright.sync_api import expect

from helpers.builders import EXAMPLES, LOHA, PEBBLE, mixture_of_experts, ones, write_layout, write_safetensors


@pytest.fixture
def show(new_page, run, tmp_path):
    def open_report(*arguments, fragment="", **options):
        run(*arguments, "-o", tmp_path / "report.html")
        page = new_page(**options)
        page.requests = []
        page.on("request", lambda request: page.requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri() + fragment)
        return page

    return open_report


@pytest.mark.parametrize(
    "arguments", [[PEBBLE, "--stats", "--offsets"], [LOHA], [EXAMPLES], [PEBBLE, "--group-by", "module"]]
)
def test_the_page_is_self_contained_and_fits_a_phone(show, arguments):
    page = show(*arguments, viewport={"width": 390, "height": 800})
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(node => node.id)")
    links = page.evaluate(
        "[...document.querySelectorAll('a[href]')].map(node => node.getAttribute('href').slice(1))"
    )
    assert (len(ids) == len(set(ids)), set(links) - set(ids)) == (True, set())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(page.requests) == 1


def test_the_filter_counts_what_it_finds(show):
    page = show(PEBBLE)
    page.keyboard.press("/")
    page.keyboard.type("ffn_down")
    expect(page.locator("#filter-count")).to_have_text("4 tensors, 32,768 elements")
    expect(page.locator("#tensors tbody tr:visible")).to_have_count(4)
    page.fill("#filter", "message.role")
    expect(page.locator("#filter-count")).to_contain_text("1 metadata key")
    page.keyboard.press("Escape")
    expect(page.locator("#tensors tbody tr:visible")).to_have_count(38)


def test_the_filter_sees_inside_folded_rows(show):
    page = show(PEBBLE, "--detail", "folded")
    for query, found in (
        ("blk.2.ffn", "4 tensors, 24,640 elements"),
        ("block 2 feed", "4 tensors, 24,640 elements"),
        ("q8_0", "3 tensors, 32,768 elements"),
    ):
        page.fill("#filter", query)
        expect(page.locator("#filter-count")).to_have_text(found)


def test_a_column_sorts_by_keyboard(show):
    page = show(PEBBLE)
    for first in ("64", "8,192"):
        page.locator("#blk_0 th button", has_text="Elements").press("Enter")
        expect(page.locator("#blk_0 tbody tr td:nth-child(4)").first).to_have_text(first)


def test_a_link_opens_what_is_folded_around_its_target(show, tmp_path):
    path = write_layout(tmp_path / "m", mixture_of_experts(8, 40) | {"model.norm.weight": ("F32", 16)})
    page = show(path, fragment="#t-model_layers_7_mlp_gate_weight")
    expect(page.locator("#t-model_layers_7_mlp_gate_weight")).to_be_in_viewport()
    expect(page.locator("#t-model_layers_3_self_attn_q_proj_weight")).to_be_hidden()
    page.click('#map a[href="#t-model_layers_3_self_attn_q_proj_weight"]')
    expect(page.locator("#t-model_layers_3_self_attn_q_proj_weight")).to_be_in_viewport()


def test_the_map_colours_by_type_and_labels_explain_themselves(show):
    page = show(PEBBLE)
    cells = page.locator('#map a[href$="ffn_down_weight"] rect')
    fills = cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).fill)")
    assert fills[0] == fills[3] != fills[1] == fills[2]
    assert page.get_attribute("#t-blk_0_attn_q_weight .label", "title").startswith("Query: ")


def test_the_chat_template_can_be_copied(show):
    page = show(PEBBLE, permissions=["clipboard-read", "clipboard-write"])
    page.click(".copy")
    expect(page.locator(".copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith("{% for message in messages %}\n<|")


def test_it_is_complete_without_javascript_and_has_a_dark_form(show):
    page = show(PEBBLE, java_script_enabled=False, color_scheme="dark")
    expect(page.locator("#tensors tbody tr:visible")).to_have_count(38)
    expect(page.locator("#filter")).to_be_hidden()
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 26)")


def test_text_from_a_file_stays_text(show, tmp_path):
    hostile = "\"'></title></script></svg><img src=x onerror=alert(1)>"
    metadata = {
        **dict.fromkeys((hostile, "modelspec.title"), hostile),
        "ss_tag_frequency": json.dumps({hostile: {hostile: 1}}),
        "modelspec.description": f"**bold** {hostile} ![a](https://example.org/a.png) [b](javascript:alert(1))",
        "modelspec.thumbnail": "data:image/svg+xml;base64,PHN2Zy8+",
    }
    page = show(write_safetensors(tmp_path / "m", {f"{hostile}.layers.0.{hostile}.weight": ones(2)}, metadata))
    assert page.title() == page.inner_text("h1") == hostile
    assert (
        page.locator("img, [href^=javascript]").count(),
        page.locator("script").count(),
        len(page.requests),
    ) == (0, 1, 1)
    expect(page.locator(".description strong")).to_have_text("bold")


def test_a_png_thumbnail_is_shown_in_html_and_only_described_in_markdown(show, run, tmp_path):
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
    path = write_safetensors(
        tmp_path / "m", {"w": ones(2)}, {"modelspec.thumbnail": f"data:image/png;base64,{pixel}"}
    )
    assert show(path).evaluate("document.querySelector('img').naturalWidth") == 1
    assert pixel[:20] not in run(path).out
