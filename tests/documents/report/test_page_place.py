"""The page keeps the reader's position, search and focus."""

import pytest
from playwright.sync_api import expect

from helpers.builders import PEBBLE, mixture_of_experts, write_layout


def scroll_to(page, position):
    page.evaluate(f"scrollTo(0, {position})")


def expect_at(page, position):
    page.wait_for_function("position => Math.abs(scrollY - position) < 1.5", arg=position)


def test_clearing_the_filter_restores_what_was_open_and_the_position(show):
    page = show(PEBBLE)
    page.click("#blk_1 summary")
    page.evaluate("scrollTo(0, 2500)")
    page.keyboard.press("/")
    page.keyboard.type("blk.1")
    page.keyboard.press("Escape")
    assert page.evaluate("[scrollY, blk_1.open, blk_2.open]") == [2500, False, True]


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
    expect(cell).to_be_focused()


@pytest.mark.parametrize("second", ["top", "metadata"])
def test_back_and_forward_return_to_where_the_reader_had_scrolled(show, second):
    page = show(PEBBLE)
    page.click("nav a[href='#metadata']")
    scroll_to(page, 3500)
    page.press(f"nav a[href='#{second}']", "Enter")
    scroll_to(page, 700)
    page.go_back()
    expect_at(page, 3500)
    page.go_forward()
    expect_at(page, 700)


def test_back_finds_the_line_though_a_group_above_it_has_opened(show, tmp_path):
    page = show(write_layout(tmp_path / "m", mixture_of_experts(8, 40)))
    glossary = page.locator("#glossary")
    glossary.scroll_into_view_if_needed()
    top = glossary.bounding_box()["y"]
    page.click("nav a[href='#model_layers_3']")
    page.go_back()
    page.wait_for_function("top => Math.abs(glossary.getBoundingClientRect().top - top) < 1.5", arg=top)


def test_back_from_a_match_returns_to_the_search_and_then_to_the_reading(show):
    page = show(PEBBLE)
    scroll_to(page, 2500)
    page.keyboard.type("/weight")
    page.click(".matches th:has-text('Size')")
    names = page.locator(".matches td.name").all_inner_texts()
    match = page.locator(".matches a").nth(30)
    match.focus()
    position = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("tr:target")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#filter")).to_have_value("weight")
    expect(match).to_be_focused()
    expect_at(page, position)
    assert position > 0 and page.locator(".matches td.name").all_inner_texts() == names
    page.go_back()
    expect(page.locator("#filter")).to_have_value("")
    expect_at(page, 2500)


@pytest.mark.parametrize("way", ["Back", "Escape"])
def test_the_list_of_a_box_is_left_for_that_box(show, way):
    page = show(PEBBLE)
    link = page.locator("svg.diagram:visible a", has_text="feed-forward").first
    link.press("Enter")
    page.locator(".matches a").first.focus()
    page.go_back() if way == "Back" else page.keyboard.press(way)
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()


def test_after_escape_tab_goes_on_from_the_line_being_read(show):
    page = show(PEBBLE)
    page.evaluate("blk_2.scrollIntoView()")
    page.keyboard.type("/ffn")
    page.keyboard.press("Escape")
    page.keyboard.press("Tab")
    expect(page.locator("#blk_2 :focus")).to_be_in_viewport()


def test_searches_that_were_cleared_share_one_step(show):
    page = show(PEBBLE)
    steps = page.evaluate("history.length")
    for query in ("/ffn", "/attn", "/norm"):
        page.keyboard.type(query)
        page.keyboard.press("Escape")
    assert page.evaluate("history.length") == steps + 1


def test_a_reload_keeps_the_search_and_the_reading(show):
    page = show(PEBBLE, fragment="#metadata")
    scroll_to(page, 3500)
    page.keyboard.type("/ffn_down")
    page.reload()
    expect(page.locator(".matches tbody tr")).to_have_count(4)
    page.keyboard.press("Escape")
    expect_at(page, 3500)


def test_the_map_leaves_the_browsers_own_keys_alone(show):
    page = show(PEBBLE)
    page.evaluate("addEventListener('keydown', (event) => (window.isTaken = event.defaultPrevented))")
    page.focus('#map a[tabindex="0"]')
    for key, is_taken in (("ArrowRight", True), ("Alt+ArrowRight", False), ("Alt+ArrowLeft", False)):
        page.keyboard.press(key)
        assert page.evaluate("isTaken") is is_taken


def test_back_from_a_second_box_returns_to_that_box(show):
    page = show(PEBBLE)
    first, second = (
        page.locator("svg.diagram:visible a", has_text=text).first for text in ("attention", "forward")
    )
    second.scroll_into_view_if_needed()
    first.click()
    page.keyboard.press("Escape")
    page.evaluate("scrollBy(0, 15)")
    position = page.evaluate("scrollY")
    second.click()
    page.go_back()
    expect(second).to_be_focused()
    expect_at(page, position)
