"""The catalogue in a browser."""

import pytest
from playwright.sync_api import expect
from safetensors.numpy import save

import tensordoc

from helpers.builders import LOHA, PEBBLE, ones, write_layout
from helpers.stores import write_cached

FILLERS = 30
# Whether the first row that is listed can be seen, and is not above the screen or behind the headings.
FIRST_ROW_SHOWS = """(() => {
  const row = document.querySelector("tbody tr:not([hidden])");
  const { left, top } = row.getBoundingClientRect();
  return document.elementFromPoint(left + 5, top + 3)?.closest("tr") === row;
})()"""


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    module = "lora_unet_double_blocks_0_img_attn_qkv"
    for number in range(FILLERS):
        rank = FILLERS + 1 - number
        shapes = {f"{module}.lora_down.weight": (rank, 3072), f"{module}.lora_up.weight": (9216, rank)}
        write_layout(folder / f"style-{number}.safetensors", shapes)
    write_layout(folder / "kron.safetensors", {f"{module}.lokr_w1": (4, 4), f"{module}.lokr_w2": (8, 8)})
    write_layout(folder / "fox.safetensors", {"emb_params": (2, 768)})
    (folder / "moss.safetensors").write_bytes(LOHA.read_bytes())
    (folder / "cut.gguf").write_bytes(PEBBLE.read_bytes()[:-5000])
    (folder / "pointer.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    cached = write_cached(folder / "hub", "org/tiny", {"model.safetensors": save({"w": ones(16)})})
    (cached / "blobs" / f"{'1' * 64}.incomplete").write_bytes(b"half")
    page = folder / "list.html"
    page.write_text(tensordoc.list_models(folder, budget="1MB").to_html(), "utf-8")
    return page.as_uri()


@pytest.fixture
def show(new_page, catalogue):
    def open_catalogue(width=1280):
        page = new_page(viewport={"width": width, "height": 600})
        page.goto(catalogue)
        return page

    return open_catalogue


def names(page):
    return page.locator("tbody tr:not([hidden]) b").all_text_contents()


@pytest.mark.parametrize("width", [390, 1280])
def test_the_page_sorts_and_filters(show, width):
    page = show(width)
    page.keyboard.type("/flux style-1")
    in_order = names(page)
    assert len(in_order) == 11
    for expected in (in_order[::-1], in_order, in_order):
        page.get_by_role("button", name="Size").press("Enter")
        assert names(page) == expected
    page.keyboard.press("Escape")
    assert len(names(page)) == FILLERS + 7


@pytest.mark.parametrize("width", [320, 390, 800, 1090])
def test_it_fits_a_narrow_screen(show, width):
    page = show(width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("td").first.bounding_box()["width"] > 180


def test_on_a_phone_each_figure_carries_its_heading(show):
    cell = show(390).locator("tbody tr", has_text="style-0").locator("td.n").first
    assert "Rank" in cell.evaluate("cell => getComputedStyle(cell, '::before').content")


@pytest.mark.parametrize(("width", "action"), [(1280, "sort"), (1280, "filter"), (390, "filter")])
def test_the_first_rows_show_after_a_change_made_while_scrolled(show, width, action):
    page = show(width)
    page.evaluate("scrollTo(0, 1200)")
    if action == "sort":
        page.get_by_role("button", name="Size").click()
    else:
        page.keyboard.type("/style")
    assert page.evaluate(FIRST_ROW_SHOWS)


def test_the_summary_names_what_is_damaged_and_the_filter_finds_it(show):
    page = show()
    expect(page.locator("main > ul")).to_contain_text("Damaged: 1 model (cut.gguf).")
    expect(page.locator("main > ul")).to_contain_text("Unreadable: 2 models")
    page.fill("#filter", "damaged")
    assert names(page) == ["cut.gguf", "org/tiny/blobs/1111111….incomplete", "pointer.gguf"]


def test_adapter_finds_those_of_every_algorithm(show):
    page = show()
    page.fill("#filter", "adapter")
    assert len(names(page)) == FILLERS + 3
    assert {"kron.safetensors", "fox.safetensors", "moss.safetensors"} < set(names(page))


def test_a_path_in_the_hubs_cache_is_short_and_whole_on_hover(show):
    page = show()
    place = page.locator("small[title$='/model.safetensors']")
    expect(place).to_have_text("hub/…/model.safetensors")
    expect(place).to_have_attribute("title", f"hub/models--org--tiny/snapshots/{'a' * 40}/model.safetensors")
    assert "1" * 8 not in page.inner_text("table")


@pytest.mark.firefox
@pytest.mark.parametrize("width", [500, 1280])
def test_the_main_path_in_firefox(firefox, catalogue, width):
    firefox.driver.set_window_size(width, 700)
    firefox.driver.get(catalogue)
    assert firefox.evaluate("document.documentElement.scrollWidth <= innerWidth")
    firefox.evaluate("scrollTo(0, 1200)")
    firefox.type("/adapter")
    firefox.wait_for_text("#filter-count", f"{FILLERS + 3} of {FILLERS + 7}")
    assert firefox.evaluate(FIRST_ROW_SHOWS)
    firefox.evaluate("scrollTo(0, 1200)")
    firefox.find("th:nth-child(7) button").click()
    assert firefox.evaluate(FIRST_ROW_SHOWS)
    firefox.wait_for_text("tbody tr:not([hidden]) b", "kron.safetensors")
    firefox.press("Escape")
    firefox.until("!document.querySelector('tbody tr[hidden]')")
