"""What a report, a comparison and a catalogue put in a notebook's page."""

import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import tensordoc

EXAMPLES = Path(__file__).parents[3] / "examples"
MODEL = EXAMPLES / "pebble-Q4_0.gguf"
# It has the tags and classes that our styles are for.
NOTEBOOK = """<main id="own"><h1>Mine</h1><p class="soft summary">Text <a href="#own">link</a> <code>code</code></p>
<table><tr><th>a</th><td class="n">1</td></tr></table><svg class="diagram"><rect/><text>b</text></svg></main>"""
STYLES = """() => [...document.querySelectorAll("html, body, #own, #own *")].map(element => {
    const style = getComputedStyle(element);
    return [...style].filter(key => !/height|size$|origin/.test(key)).map(key => style.getPropertyValue(key));
})"""
LOOKS = """() => [...document.querySelectorAll("#own *")].map(element => {
    const { display, color, font, letterSpacing } = getComputedStyle(element);
    return [display, color, font, letterSpacing].join();
})"""


@pytest.fixture(scope="module")
def outputs():
    return [
        tensordoc.describe(MODEL, stats=True, budget="1GB"),
        tensordoc.describe(EXAMPLES / "mossfox-loha.safetensors"),
        tensordoc.list_models(EXAMPLES),
        tensordoc.diff(EXAMPLES / "pebble-Q8_0.gguf", MODEL, values=True),
    ]


def test_a_report_shows_its_summary_and_diagram_and_folds_the_rest(new_page):
    report, page = tensordoc.describe(MODEL), new_page()
    whole = report.to_markdown()
    page.set_content(report._repr_html_())
    shown = page.inner_text("body")
    assert report.summary in shown and "Grouped-query attention" in shown and "attn_q" not in shown
    assert page.locator("svg.diagram").count() == 1
    page.click(".folded > summary:text-is('Tensors')")
    assert page.locator("code", has_text="}.attn_q.weight").last.is_visible()
    assert report.to_markdown() == whole and report.detail == "full"


def test_a_comparison_shows_its_answer_and_heat_map_and_folds_the_rest(outputs, new_page):
    comparison, page = outputs[-1], new_page()
    page.set_content(comparison._repr_html_())
    assert page.inner_text(".answer") == comparison.answer.replace("`", "")
    assert page.locator(".map.heat rect").first.is_visible()
    assert {"Worst tensors", "Tensors"} <= set(page.locator(".folded:not([open]) > summary").all_inner_texts())


def test_a_long_catalogue_folds_all_but_its_first_rows(tmp_path, new_page):
    for number in range(13):
        save_file({"weight": np.ones(20 + number)}, tmp_path / f"{number}.safetensors")
    page = new_page()
    page.set_content(tensordoc.list_models(tmp_path)._repr_html_())
    assert (page.locator("tbody tr:visible").count(), page.locator("tbody tr").count()) == (10, 13)
    assert page.inner_text("summary") == "3 more models"


def test_no_style_id_or_script_reaches_the_notebook(outputs, new_page):
    page = new_page(color_scheme="dark")
    page.set_content(NOTEBOOK)
    before = page.evaluate(STYLES)
    page.set_content(NOTEBOOK + "".join(output._repr_html_() for output in outputs * 2))
    assert page.evaluate(STYLES) == before
    assert page.locator(".tensordoc-output").count() == 2 * len(outputs)
    assert page.locator(".tensordoc-output :is([id], [href^='#'], script, h1, h2, h3)").count() == 0


@pytest.mark.parametrize(("system", "ink"), [("light", "rgb(250, 250, 250)"), ("dark", "rgb(5, 5, 5)")])
def test_the_diagram_follows_the_notebook_s_theme_and_not_the_system_s(outputs, new_page, system, ink):
    page = new_page(color_scheme=system)
    page.set_content(f'<body style="--jp-content-font-color1: {ink}">{outputs[0]._repr_html_()}')
    assert page.locator(".diagram .title").first.evaluate("text => getComputedStyle(text).fill") == ink


def test_without_its_style_sheet_an_output_hides_its_picture_and_keeps_figures_apart(outputs, new_page):
    page = new_page()
    page.set_content(outputs[0]._repr_html_())
    assert "Trust this notebook" not in page.inner_text("body")
    page.evaluate("document.querySelector('style').remove()")
    shown = page.inner_text("body")
    assert "Trust this notebook" in shown and "RMSNorm" not in shown
    assert f"164K {outputs[0].totals.parameters:,}" in shown


def test_the_markdown_that_a_notebook_stores_is_short(outputs):
    for output in outputs:
        bundle = output._repr_mimebundle_()
        assert bundle["text/html"] == output._repr_html_()
        assert 0 < bundle["text/markdown"].count("\n") < 30


def test_a_name_stays_text(new_page):
    name, page = """<h1 id="a"><img src=x onerror='alert(1)'> id=""", new_page()
    page.set_content(tensordoc.describe({name: np.ones(12)}, title=name)._repr_html_())
    assert page.locator("[aria-level='1']").inner_text() == name
    assert page.locator("img").count() == 0


def test_one_outputs_styles_do_not_reach_an_untrusted_one_or_one_of_another_kind(outputs, new_page):
    report, comparison = outputs[0]._repr_html_(), outputs[-1]._repr_html_()
    untrusted = re.sub("(?s)<style.*?</style>", "", report)
    page = new_page()
    for own, other in ((untrusted, report), (comparison, report)):
        page.set_content(f'<main id="own">{own}</main>')
        alone = page.evaluate(LOOKS)
        page.set_content(f'<main id="own">{own}</main>{other.replace("{", "{ letter-spacing: 1px;", 1)}')
        assert page.evaluate(LOOKS) == alone
        assert page.locator("#own .untrusted").first.is_visible() == (own is untrusted)


def test_a_notebooks_hints_name_arguments_and_a_terminals_name_flags():
    comparison = tensordoc.diff(EXAMPLES / "pebble-Q8_0.gguf", MODEL)
    assert "<code>values=True</code>" in comparison._repr_html_()
    assert "--values" not in comparison._repr_html_()
    for other in (comparison.to_text(), comparison.to_html(), comparison.to_markdown()):
        assert "--values" in other and "values=True" not in other


def test_a_flag_in_a_files_own_text_is_left_as_it_is(tmp_path):
    save_file({"w": np.ones(12)}, tmp_path / "m.safetensors", {"modelspec.title": "Add --stats now"})
    page = tensordoc.describe(tmp_path / "m.safetensors")._repr_html_()
    assert "Add --stats now" in page and "stats=True" not in page
