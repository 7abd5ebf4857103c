import pytest

from helpers.builders import LOHA, PEBBLE

pytestmark = pytest.mark.firefox


@pytest.fixture
def show(firefox, run, tmp_path):
    def open_report(*arguments):
        run(*arguments, "-o", tmp_path / "report.html")
        firefox.driver.get((tmp_path / "report.html").as_uri())
        return firefox

    return open_report


def wait_for_top(page, selector, top):
    page.until(f"Math.abs(document.querySelector('{selector}').getBoundingClientRect().top - {top}) < 2")


def test_the_filter_lists_tensors(show):
    page = show(PEBBLE)
    page.type("/ffn_down")
    page.wait_for_text("#filter-count", "4 tensors, 32,768 elements, 26.00 KiB")
    page.press("Escape")
    assert page.find("#tensors").is_displayed()


def test_an_adapters_tensors_are_found_by_a_folded_name(show):
    page = show(LOHA, "--detail", "folded")
    name = page.find("tr[data-folded] code").text
    page.type(f"/{name}.hada_w1_a")
    page.wait_for_text(".matches tbody", "hada_w1_a")


def test_back_and_forward_keep_the_position_the_search_and_the_focus(show):
    page = show(PEBBLE)
    page.find("nav a[href='#metadata']").click()
    page.evaluate("scrollTo(0, 3500)")
    page.find("nav a[href='#top']").click()
    page.until("scrollY < 100")
    page.driver.back()
    page.until("Math.abs(scrollY - 3500) < 2")
    page.type("/ffn_down")
    page.find(".matches a").click()
    page.until("document.querySelector('tr:target').checkVisibility()")
    page.driver.back()
    page.until(
        "document.activeElement.matches('.matches a') && document.querySelector('#filter').value == 'ffn_down'"
    )
    page.driver.forward()
    wait_for_top(page, "tr:target", 100)
    page.driver.back()
    page.wait_for_text("#filter-count", "4 tensors")
    page.press("Escape")
    page.until("Math.abs(scrollY - 3500) < 2 && document.activeElement.hash == '#top'")


def test_a_second_use_of_one_link_is_a_step_too(show):
    page = show(PEBBLE)
    for _ in range(2):
        page.evaluate("scrollTo(0, 3500)")
        page.find("nav a[href='#top']").click()
        page.until("scrollY < 100")
    page.driver.back()
    page.until("Math.abs(scrollY - 3500) < 2")


def test_the_map_and_the_diagram_work_by_keyboard(show):
    page = show(PEBBLE)
    page.evaluate("document.querySelector('#map a').focus()")
    for key in ("Arrow_Right", "Arrow_Down", "Enter"):
        page.press(key)
    wait_for_top(page, "#t-blk_1_attn_norm_weight", 100)
    page.driver.back()
    page.until("document.activeElement.getAttribute('href') == '#t-blk_1_attn_norm_weight'")
    page.evaluate("document.querySelector('svg.diagram a').focus()")
    page.press("Enter")
    page.wait_for_text(".matches tbody", "token_embd.weight")
    page.press("Escape")
    page.until("document.activeElement.matches('svg.diagram a')")


def test_statistics_keep_their_headings_and_sort(show):
    page = show(PEBBLE, "--stats")
    page.evaluate("document.querySelector('#t-blk_1_ffn_up_weight').scrollIntoView()")
    wait_for_top(page, "#blk_1 th", 52)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.find("#blk_1 th:nth-child(2) button").click()
    assert page.find("#blk_1 td:nth-child(2)").text == "64"
