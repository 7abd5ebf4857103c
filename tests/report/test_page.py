import json

import pytest
from playwright.sync_api import expect

import tensordoc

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


def test_the_filter_gives_one_list_with_its_totals(show):
    page = show(PEBBLE)
    page.keyboard.press("/")
    page.keyboard.type("ffn_down")
    expect(page.locator("#filter-count")).to_have_text("4 tensors, 32,768 elements, 26.00 KiB")
    expect(page.locator("tbody tr:visible")).to_have_count(4)
    page.click(".matches th:has-text('Size')")
    expect(page.locator(".matches td:nth-child(3)")).to_have_text(["Q8_0", "Q8_0", "Q4_0", "Q4_0"])
    page.fill("#filter", "message.role")
    expect(page.locator("#filter-count")).to_have_text("1 metadata key")
    page.press("#filter", "Escape")
    expect(page.locator("#tensors tbody tr:visible")).to_have_count(38)


@pytest.mark.parametrize("detail", ["full", "folded"])
def test_the_filter_takes_words_plain_names_and_globs_and_sees_inside_folded_rows(show, detail):
    page = show(PEBBLE, "--detail", detail)
    for query, found in (
        ("blk.2.ffn", "4 tensors, 24,640 elements"),
        ("feed block 2", "4 tensors, 24,640 elements"),
        ("q8_0", "3 tensors, 32,768 elements"),
        ("Q8_0 ffn_down", "2 tensors, 16,384 elements, 17.00 KiB"),
        ("blk.3. ffn_down q8_0", "1 tensor, 8,192 elements, 8.50 KiB"),
        ("blk.[0-1].attn_?.weight", "6 tensors"),
        ("*[9-1]", "Nothing matches"),
    ):
        page.fill("#filter", query)
        expect(page.locator("#filter-count")).to_contain_text(found)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([LOHA], "--detail full"), ([PEBBLE, "--detail", "summary"], "is a summary"), ([PEBBLE], "Try fewer words")],
)
def test_the_filter_says_why_it_finds_nothing(show, arguments, reason):
    page = show(*arguments)
    page.fill("#filter", "hada_w1_a")
    expect(page.locator(".matches")).to_contain_text(reason)


def test_clearing_the_filter_restores_what_was_open_and_the_position(show):
    page = show(PEBBLE)
    page.click("#blk_1 summary")
    page.evaluate("scrollTo(0, 2500)")
    page.keyboard.press("/")
    page.keyboard.type("blk.1")
    page.keyboard.press("Escape")
    assert page.evaluate("[scrollY, blk_1.open, blk_2.open]") == [2500, False, True]


def test_several_models_are_told_apart_and_share_their_colours(show):
    page = show(EXAMPLES / "pebble-Q8_0.gguf", PEBBLE)
    assert len(set(page.locator("header[id$=top] h1").all_inner_texts())) == 2
    assert len(set(page.locator("td.key:text-is('F32')").evaluate_all("all => all.map(td => td.className)"))) == 1
    page.click("nav a[href='#m2-metadata']")
    expect(page.locator("nav [aria-current]")).to_have_attribute("href", "#m2-top")
    expect(page.locator("nav a[href='#models']")).to_be_visible()
    page.fill("#filter", "ffn_down")
    expect(page.locator(".matches p")).to_contain_text(["gguf: 4 tensors", "gguf: 4 tensors"])


def test_back_returns_to_the_link(show):
    page = show(PEBBLE)
    cell = page.locator('#map a[href="#t-blk_3_ffn_up_weight"]')
    cell.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    cell.click()
    expect(cell).not_to_be_in_viewport()
    page.go_back()
    expect(cell).to_be_in_viewport()
    assert page.evaluate("scrollY") == position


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


@pytest.mark.parametrize(("width", "flags"), [(390, ["--stats"]), (1120, []), (1280, ["--stats"]), (1440, [])])
def test_no_column_is_cut_off(show, width, flags):
    page = show(PEBBLE, *flags, viewport={"width": width, "height": 800})
    too_wide = "tables => tables.filter(table => table.scrollWidth > table.clientWidth + 1).map(t => t.className)"
    assert page.locator(".table").evaluate_all(too_wide) == []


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
