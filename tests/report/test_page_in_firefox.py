import pytest

from helpers.builders import PEBBLE

pytestmark = pytest.mark.firefox


@pytest.fixture
def show(firefox, run, tmp_path):
    def open_report(*arguments):
        run(*arguments, "-o", tmp_path / "report.html")
        firefox.driver.get((tmp_path / "report.html").as_uri())
        return firefox

    return open_report


def test_the_filter_lists_tensors(show):
    page = show(PEBBLE)
    page.type("/ffn_down")
    page.wait_for_text("#filter-count", "4 tensors, 32,768 elements, 26.00 KiB")
    page.press("Escape")
    assert page.find("#tensors").is_displayed()
