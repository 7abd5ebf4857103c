import json
import re
import zlib

import pytest
from playwright.sync_api import expect

import tensordoc

from helpers.builders import EXAMPLES, LOHA, PEBBLE, mixture_of_experts, ones, write_layout, write_safetensors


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


def test_several_models_are_told_apart_and_share_their_colours(show):
    page = show(EXAMPLES / "pebble-Q8_0.gguf", PEBBLE)
    assert len(set(page.locator("header[id$=top] h1").all_inner_texts())) == 2
    assert len(set(page.locator("td.key:text-is('F32')").evaluate_all("all => all.map(td => td.className)"))) == 1
    page.click("nav a[href='#m2-metadata']")
    expect(page.locator("nav [aria-current]")).to_have_attribute("href", "#m2-top")
    expect(page.locator("nav a[href='#models']")).to_be_visible()
    page.fill("#filter", "ffn_down")
    expect(page.locator(".matches p")).to_contain_text(["gguf: 4 tensors", "gguf: 4 tensors"])


@pytest.mark.parametrize(("width", "flags"), [(1400, ["--stats"]), (1000, []), (1400, []), (390, [])])
def test_a_links_target_is_not_under_a_sticky_heading(show, tmp_path, width, flags):
    path = write_layout(tmp_path / "m", mixture_of_experts(2, 20))
    anchor = "t-model_layers_0_mlp_experts_9_up_proj_weight"
    page = show(path, *flags, fragment=f"#{anchor}", viewport={"width": width, "height": 700})
    on_top = """anchor => {
        const { left, top } = document.getElementById(anchor).getBoundingClientRect();
        return document.elementFromPoint(left + 5, top + 3).closest("tr")?.id;
    }"""
    assert page.evaluate(on_top, anchor) == anchor


def test_the_map_is_reached_by_keyboard(show):
    page = show(PEBBLE)
    page.focus('#map a[tabindex="0"]')
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.url.endswith("#t-blk_1_attn_norm_weight")


@pytest.mark.parametrize(
    ("width", "flags"),
    [(390, ["--stats"]), (980, []), (1120, []), (1250, ["--stats"]), (1440, [])],
)
def test_no_column_is_cut_off(show, width, flags):
    page = show(PEBBLE, *flags, viewport={"width": width, "height": 800})
    too_wide = "tables => tables.filter(table => table.scrollWidth > table.clientWidth + 1).map(t => t.className)"
    assert page.locator(".table").evaluate_all(too_wide) == []


@pytest.mark.parametrize(("width", "flags"), [(1280, ["--stats"]), (1600, ["--stats"]), (1024, [])])
def test_headings_stay_in_sight_and_sorting_shows_the_first_rows(show, tmp_path, width, flags):
    page = show(
        write_layout(tmp_path / "m", mixture_of_experts(1, 20)), *flags, viewport={"width": width, "height": 700}
    )
    table = page.locator("#tensors table").last
    table.locator("tbody tr").nth(30).evaluate("row => row.scrollIntoView()")
    heading = table.locator("th", has_text="Elements").bounding_box()
    assert heading["y"] == page.locator(".search").bounding_box()["height"]
    page.mouse.click(heading["x"] + 20, heading["y"] + 10)
    assert table.locator("tbody tr").first.bounding_box()["y"] == pytest.approx(
        heading["y"] + heading["height"], abs=1
    )


@pytest.mark.parametrize("width", [390, 1024])
def test_where_statistics_have_no_room_each_figure_carries_its_heading(show, width):
    page = show(PEBBLE, "--stats", viewport={"width": width, "height": 700})
    last = page.locator("#t-blk_0_attn_q_weight td").last
    assert "Zeros" in last.evaluate("cell => getComputedStyle(cell, '::before').content")


@pytest.mark.parametrize(
    ("metadata", "is_said"),
    [
        ({}, True),
        ({"modelspec.trigger_phrase": " "}, True),
        ({"modelspec.trigger_phrase": "fox"}, False),
        ({"trigger_words": "fox"}, False),
        ({"ss_tag_frequency": '{"set": {"fox": 3}}'}, False),
    ],
)
def test_an_adapters_page_says_when_it_records_no_trigger_words(show, tmp_path, metadata, is_said):
    factors = {"layers.0.q_proj.lora_A.weight": ones(2, 8), "layers.0.q_proj.lora_B.weight": ones(8, 2)}
    page = show(write_safetensors(tmp_path / "m.safetensors", factors, metadata or None))
    assert ("No trigger words are recorded" in page.inner_text("header")) is is_said
    assert "trigger" not in tensordoc.describe(PEBBLE).to_html().partition("<header")[2].partition("</header")[0]


def test_a_page_opens_with_the_verdict_on_its_base(show, tmp_path):
    base = write_layout(tmp_path / "base.safetensors", {"layers.0.q_proj.weight": (8, 8)})
    adapters = [
        write_layout(
            tmp_path / f"{width}.safetensors",
            {"layers.0.q_proj.lora_A.weight": (2, width), "layers.0.q_proj.lora_B.weight": (width, 2)},
        )
        for width in (8, 16)
    ]
    verdicts = ["Fits", "Does not fit"]
    for adapter, verdict in zip(adapters, verdicts, strict=True):
        first = show(adapter, "--base", base, viewport={"width": 390, "height": 600}).locator(".identity + p")
        expect(first).to_contain_text(f"{verdict}:")
        expect(first).to_be_in_viewport()
    expect(show(*adapters, "--base", base).locator("#models + section td:nth-child(3)")).to_have_text(verdicts)


def test_a_map_that_is_too_large_says_so(tmp_path):
    shapes = {
        f"blk.{block}.layer{chr(97 + n % 26)}{chr(97 + n // 26)}.weight": (2, 2)
        for block in range(125)
        for n in range(100)
    }
    report = tensordoc.describe(write_layout(tmp_path / "m", shapes | {"norm.weight": ("F32", 2)}))
    assert "is left out, because it has too many cells" in report.to_html()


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


def test_copy_keeps_line_ends_and_control_characters(show, tmp_path):
    template = "{{ a }}\r\n\x1b[0m\"'<&"
    path = write_layout(tmp_path / "model.safetensors", {"w": (2,)}, tokenizer_config={"chat_template": template})
    page = show(path, permissions=["clipboard-read", "clipboard-write"])
    page.click(".copy")
    expect(page.locator(".copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == template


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


def test_a_command_in_a_message_is_shown_as_code(tmp_path):
    checkpoint = tensordoc.read(PEBBLE)._replace(notes=(tensordoc.Finding("x", "Run `a <b>` now."),))
    assert "Run <code>a &lt;b&gt;</code> now." in tensordoc.describe(checkpoint).to_html()


def test_in_print_a_table_that_runs_on_has_its_headings_on_each_sheet(show, tmp_path):
    page = show(write_layout(tmp_path / "m", mixture_of_experts(1, 60)))
    page.add_style_tag(content="#tensors th { color: #f00 } #tensors td code { color: #0f0 }")
    streams = re.findall(rb"(?s)\bstream\n(.*?)\nendstream", page.pdf())
    sheets = [zlib.decompress(stream) for stream in streams if stream.startswith(b"x")]
    has_headings = [b"1 0 0 rg" in sheet for sheet in sheets if b"0 1 0 rg" in sheet]
    assert len(has_headings) > 2 and all(has_headings)


@pytest.mark.parametrize(
    ("path", "name"),
    [("Birch-7B/model.safetensors", "Birch-7B (model.safetensors)"), ("oak.safetensors", "oak.safetensors")],
)
def test_the_verdict_names_both_models(run, tmp_path, path, name):
    base = write_layout(tmp_path / path, {"layers.0.q_proj.weight": (8, 8)})
    factors = {"layers.0.q_proj.lora_A.weight": (2, 8), "layers.0.q_proj.lora_B.weight": (8, 2)}
    adapter = write_layout(tmp_path / "poet/adapter_model.safetensors", factors)
    for output, times in (("--html", 2), ("--markdown", 1), ("--text", 1)):
        words = " ".join(run(adapter, "--base", base, output).out.split())
        assert words.count(f"poet was compared with {name}") == times
