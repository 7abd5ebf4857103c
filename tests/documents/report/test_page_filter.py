"""What the page's filter finds."""

import pytest
from playwright.sync_api import expect

from tensordoc.render.environment import render

from helpers.builders import LOHA, PEBBLE, mixture_of_experts, ones, write_layout, write_safetensors


def found(page, query):
    page.fill("#filter", query)
    return page.evaluate("[...document.querySelectorAll('.matches tbody tr')].map(row => row.textContent)")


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
        ("attn_*", "20 tensors"),
        ("attn_?", "12 tensors"),
        (".attn_?.", "12 tensors"),
        ("blk.[0-1].ffn_up", "2 tensors"),
        ("q8_* down", "2 tensors"),
        ("*.weigh", "Nothing matches"),
        ("ttn_*", "Nothing matches"),
        ("attention.head_*", "2 metadata keys"),
    ):
        page.fill("#filter", query)
        expect(page.locator("#filter-count")).to_contain_text(found)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [([PEBBLE, "--detail", "summary"], "is a summary"), ([PEBBLE], "Try fewer words")],
)
def test_the_filter_says_why_it_finds_nothing(show, arguments, reason):
    page = show(*arguments)
    page.fill("#filter", "hada_w1_a")
    expect(page.locator(".matches")).to_contain_text(reason)


@pytest.mark.parametrize("flags", [[], ["--detail", "folded"]])
def test_an_adapters_page_of_modules_finds_what_its_page_of_tensors_finds(show, flags):
    modules, tensors = show(LOHA, *flags), show(LOHA, "--detail", "full")
    for query in ("hada_w1_a", "*attn2*.hada_w?_b", "alpha text encoder"):
        assert sorted(found(modules, query)) == sorted(found(tensors, query)) != []
        assert modules.inner_text("#filter-count") == tensors.inner_text("#filter-count")


def test_a_loras_factor_leads_to_its_module(show, tmp_path):
    module = "lora_unet_double_blocks_0_img_attn_qkv"
    factors = {f"{module}.lora_down.weight": ones(2, 8), f"{module}.lora_up.weight": ones(24, 2)}
    page = show(write_safetensors(tmp_path / "m.safetensors", factors))
    page.fill("#filter", "lora_down")
    expect(page.locator("#filter-count")).to_have_text("1 tensor, 16 elements, 64 bytes")
    page.click(".matches a")
    expect(page.locator(f"#m-{module}")).to_be_in_viewport()


@pytest.mark.parametrize("model", ["quant", "experts", "adapter"])
def test_whatever_is_copied_from_a_folded_row_finds_its_tensors(show, tmp_path, model):
    path = {"quant": PEBBLE, "adapter": LOHA}.get(model) or write_layout(tmp_path / "m", mixture_of_experts(3, 4))
    page = show(path, "--detail", "folded")
    rows = page.locator("tr[data-folded]").evaluate_all(
        "rows => rows.map(row => [row.id, row.dataset.tensors, "
        "row.querySelector('code').textContent, row.querySelector('.label').textContent])"
    )
    assert rows
    for anchor, tensors, name, label in rows[-4:]:
        for copied in (name, label, name.partition("}")[0]):
            page.fill("#filter", copied)
            assert page.locator(f'.matches a[href="#{anchor}"]').count() == int(tensors), copied


def test_braces_stand_for_their_numbers_alone(show, tmp_path):
    page = show(write_layout(tmp_path / "m", {f"blk.{block}.attn_q.weight": (2, 2) for block in range(12)}))
    for query in ("blk.{0-1,5}.attn_q.weight", "blk.{0-1,5}", "*.{0-1,5}.*", "Blocks 0-1, 5 query"):
        assert [row.split(".")[1] for row in found(page, query)] == ["0", "1", "5"]


@pytest.mark.parametrize(
    ("folders", "names"),
    [
        (["a", "b"], ["a/model.safetensors", "b/model.safetensors"]),
        (["a/unet", "b/unet"], ["a/unet/model.safetensors", "b/unet/model.safetensors"]),
        (["a/x/y/z", "b/x/y/z"], ["model.safetensors", "model.safetensors #2"]),
    ],
)
def test_models_whose_files_have_one_name_are_named_and_counted_apart(show, run, tmp_path, folders, names):
    paths = [write_safetensors(tmp_path / each / "model.safetensors", {"w": ones(16)}) for each in folders]
    page = show(*paths)
    expect(page.locator("nav .model")).to_have_text(names)
    expect(page.locator("#models + section td.name")).to_have_text(names)
    page.fill("#filter", "w")
    expect(page.locator(".matches p")).to_have_text([f"{name}: 1 tensor, 16 elements, 64 bytes" for name in names])
    assert names[1] in run(*paths, "--text").out


def test_the_filter_names_a_model_that_it_could_not_search(show, tmp_path):
    unfoldable = {f"{'w' * 200}_{size}x": (size,) for size in range(1, 1500)}
    page = show(PEBBLE, write_layout(tmp_path / "large.safetensors", unfoldable))
    page.fill("#filter", "ffn_down")
    remarks = ["gguf: 4 tensors", "large.safetensors: This report is a summary"]
    expect(page.locator(".matches p")).to_contain_text(remarks)


def box_of(page, title):
    return page.locator("svg.diagram:visible a", has_text=title).first


def test_a_word_typed_after_a_box_narrows_its_list(show):
    page = show(PEBBLE)
    box_of(page, "feed-forward").click()
    expect(page.locator(".matches tbody tr")).to_have_count(12)
    page.keyboard.type("q8_0")
    expect(page.locator(".matches td.name")).to_have_text(["blk.0.ffn_down.weight", "blk.3.ffn_down.weight"])
    expect(page.locator("#filter-count")).to_have_text("2 tensors, 16,384 elements, 17.00 KiB")


def test_a_tied_head_lists_the_embedding(show):
    page = show(PEBBLE)
    box_of(page, "Output head").click()
    expect(page.locator(".matches td.name")).to_have_text(["token_embd.weight"])


def test_filtered_metadata_says_whose_it_is_and_the_sidebar_marks_that_model(show, tmp_path):
    notes = {f"note_{number}": "fox" for number in range(40)}
    page = show(
        write_safetensors(tmp_path / "a.safetensors", {"w": ones(16)}, notes),
        write_safetensors(tmp_path / "b.safetensors", {"w": ones(16)}, {"note": "owl"}),
    )
    page.fill("#filter", "fox")
    expect(page.locator("h2:visible")).to_have_text(["Metadata of a.safetensors"])
    page.evaluate("scrollTo(0, 300)")
    expect(page.locator("nav [aria-current]")).to_have_text("a.safetensors")
    page.fill("#filter", "f32")
    expect(page.locator("nav [aria-current]")).to_have_count(0)


def test_with_stats_the_list_has_the_figures_and_sorts_by_them(show, tmp_path):
    tensors = {"a.w": ones(4, 4) * 9, "b.w": ones(4, 4) * float("nan"), "c.w": ones(4, 4) * 10}
    page = show(write_safetensors(tmp_path / "m.safetensors", tensors), "--stats")
    page.fill("#filter", ".w")
    figures = ["Min", "Max", "Mean", "Std", "NaN", "Inf", "Zeros"]
    assert page.locator(".matches th").all_inner_texts()[-7:] == figures
    for order in (["c.w", "a.w", "b.w"], ["a.w", "c.w", "b.w"]):
        page.click(".matches th:has-text('Max')")
        expect(page.locator(".matches code")).to_have_text(order)
    assert page.locator(".matches tbody tr").first.locator("td").all_inner_texts()[-7:] == [*"9990000"]
    expect(page.locator(".matches .bad")).to_have_text("16")
    assert "folded row" not in page.inner_text(".matches")


def test_the_figures_of_a_folded_row_are_not_passed_off_as_one_tensors(show):
    page = show(PEBBLE, "--stats", "--detail", "folded")
    assert "Figures are of all 4 tensors in its folded row" in found(page, "blk.2.ffn_up")[0]


def test_another_page_can_filter_its_own_rows(new_page, tmp_path):
    (tmp_path / "other.html").write_text("""{% extends "html/page.html" %}
    {% from "html/macros.html" import search, table %}
    {% block body %}<body class="plain"><main>{{ search("Filter names") }}<section data-rows="row">
    {% call table(("A", "B")) %}
    <tr data-folded><td class="name">h.{0-11}.up</td><td class="name">blk.{0-11}.ffn_up</td></tr>
    <tr><td class="name">wte</td><td class="name">token_embd</td></tr>
    {% endcall %}</section></main>{% endblock %}""")
    (tmp_path / "page.html").write_text(render("html", "other.html", {"anchors": True, "version": ""}, tmp_path))
    page = new_page()
    page.goto((tmp_path / "page.html").as_uri())
    for query, first_cells in (("blk.7.", ["h.{0-11}.up"]), ("token_*", ["wte"]), ("", ["h.{0-11}.up", "wte"])):
        page.fill("#filter", query)
        expect(page.locator("td:first-child:visible")).to_have_text(first_cells)
        expect(page.locator("#filter-count")).to_have_text("1 row" if query else "")
        expect(page.locator(".matches")).to_be_hidden()
