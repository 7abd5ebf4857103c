"""Fixtures for the tests that drive Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser"]  # The first draws no window, and is faster.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    chromium = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not chromium:
        give_up = pytest.fail if os.environ.get("TENSORDOC_REQUIRE_BROWSER") else pytest.skip
        give_up("chromium is not on PATH; install it to run the browser tests")
    expect.set_options(timeout=30_000)  # Other tests share the cores.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def new_page(browser):
    """Pages on which any script error or breach of the content policy fails the test."""
    pages, faults = [], []

    def make(**options):
        pages.append(browser.new_page(**options))
        pages[-1].on("pageerror", faults.append)
        pages[-1].on("console", lambda message: message.type == "error" and faults.append(message.text))
        return pages[-1]

    yield make
    for page in pages:
        page.close()
    assert faults == []
