import pytest


@pytest.fixture
def show(new_page, run, tmp_path):
    def open_report(*arguments, fragment="", **options):
        run(*arguments, "-o", tmp_path / "report.html")
        page = new_page(**options)
        page.goto((tmp_path / "report.html").as_uri() + fragment)
        return page

    return open_report
