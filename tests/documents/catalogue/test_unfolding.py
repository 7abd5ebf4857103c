"""The catalogue's rows and counts in a browser."""

import hashlib
import shutil

import pytest
from playwright.sync_api import expect

import tensordoc

from helpers.builders import LOHA, PEBBLE


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, source in {"a.gguf": PEBBLE, "z.gguf": PEBBLE, "moss.safetensors": LOHA}.items():
        shutil.copy(source, folder / name)
    (folder / "cut.gguf").write_bytes(PEBBLE.read_bytes()[:-5000])
    (folder / "page.gguf").write_text("<html>")
    (folder / "list.html").write_text(tensordoc.list_models(folder, hash=True).to_html(), "utf-8")
    return (folder / "list.html").as_uri()


def names(page):
    return page.locator("tbody tr:not([hidden]) b").all_text_contents()


@pytest.mark.parametrize(
    ("means", "settings"),
    [
        ("click", {}),
        ("key", {}),
        ("key", {"java_script_enabled": False}),
        ("tap", {"has_touch": True, "viewport": {"width": 320, "height": 700}}),
    ],
)
def test_a_row_unfolds_and_folds(new_page, address, means, settings):
    page = new_page(**settings)
    page.goto(address)
    row = page.locator("tbody tr").first
    toggle = {
        "click": row.locator(".kind").click,
        "tap": row.locator("b").tap,
        "key": lambda: row.locator("summary").press("Enter"),
    }[means]
    expect(row.locator("dl")).to_be_hidden()
    toggle()
    row.get_by_text(tensordoc.describe(PEBBLE).summary).click()
    expect(row.locator("code")).to_be_visible()
    expect(row.locator("code")).to_have_text("tensordoc ./a.gguf --open")
    box = row.locator("dl").bounding_box()
    assert box["x"] + box["width"] <= page.viewport_size["width"]
    toggle()
    expect(row.locator("dl")).to_be_hidden()


def test_a_count_shows_what_it_counted_and_a_copy_brings_its_original(new_page, address):
    page = new_page()
    page.goto(address)
    everything = names(page)
    page.fill("#filter", "nothing")
    counted = {
        "Unreadable: 1": ["page.gguf"],
        "Damaged: 1": ["cut.gguf"],
        "No base was found": ["moss.safetensors"],
        "1 copy": ["a.gguf", "z.gguf"],
    }
    for count, expected in counted.items():
        page.get_by_role("button", name=count).click()
        assert names(page) == expected
        expect(page.get_by_role("button", pressed=True)).to_contain_text(count)
    expect(page.locator("output")).to_have_text("1 of 5, and 1 original")
    page.get_by_role("button", name="Show all").click()
    assert names(page) == everything
    for undo in ("Enter", "Escape"):
        page.get_by_role("button", name="1 copy").press("Enter")
        page.keyboard.press(undo)
        assert names(page) == everything


def test_the_filter_finds_a_hash_but_no_other_folded_text(new_page, address):
    page = new_page()
    page.goto(address)
    whole = hashlib.sha256(LOHA.read_bytes()).hexdigest()
    for typed, expected in {whole[:10].upper(): ["moss.safetensors"], whole[9:20]: [], "--open": []}.items():
        page.fill("#filter", typed)
        assert names(page) == expected
