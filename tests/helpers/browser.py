"""Fixtures for the tests that drive Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser"]  # The first draws no window, and is faster.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
WITHOUT_GPU = ["--disable-gpu", "--disable-software-rasterizer"]  # Emulating one is slower than doing without.
VIEWPORT = {"width": 1280, "height": 720}


@pytest.fixture(scope="session")
def browser():
    chromium = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not chromium:
        give_up = pytest.fail if os.environ.get("TENSORDOC_REQUIRE_BROWSER") else pytest.skip
        give_up("chromium is not on PATH; install it to run the browser tests")
    expect.set_options(timeout=30_000)  # Other tests share the cores.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, *WITHOUT_GPU])


@pytest.fixture(scope="session")
def spare_pages():
    """A new page starts a process, which costs more than most tests do."""
    return []


def _wipe(page):
    for popup in page.context.pages[1:]:
        popup.close()
    page.unroute_all(behavior="ignoreErrors")
    page.goto("about:blank")
    page.mouse.move(0, 0)
    session = page.context.new_cdp_session(page)
    session.send("Page.resetNavigationHistory")
    session.detach()


@pytest.fixture
def new_page(browser, spare_pages):
    """Pages on which any script error or breach of the content policy fails the test. No two share a context."""
    pages, faults = [], []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda request: request.frame.page.requests.append(request),
    }

    def make(viewport=VIEWPORT, **options):
        page = spare_pages.pop() if spare_pages and not options else browser.new_page(viewport=viewport, **options)
        if page.viewport_size != viewport:
            page.set_viewport_size(viewport)
        page.requests = []
        for event, listener in listeners.items():
            page.on(event, listener)
        pages.append((page, not options))
        return page

    yield make
    for page, is_plain in pages:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        if is_plain and not spare_pages:
            _wipe(page)
            spare_pages.append(page)
        else:
            page.close()
    assert faults == []
