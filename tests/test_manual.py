import re
from itertools import pairwise

import pytest
from markdown_it import MarkdownIt

from helpers.builders import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTION = r"--[a-z][a-z-]*"


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def relative_links(page):
    spans = [span for token in tokens_of(page) for span in token.children or ()]
    addresses = [span.attrs.get("href") or span.attrs.get("src") for span in spans]
    return [address for address in addresses if address and "://" not in address]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    headings = [text.content for tag, text in pairwise(tokens_of(page)) if tag.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in relative_links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_row_has_fallen_out_of_its_table(page):
    paragraphs = [text.content for tag, text in pairwise(tokens_of(page)) if tag.type == "paragraph_open"]
    assert [text for text in paragraphs if text.startswith("|")] == []


@pytest.mark.parametrize("command", ["", "card", "diff", "list", "view"])
def test_every_option_is_in_the_manual(run, command):
    offered = set(re.findall(OPTION, run(*command.split(), "--help").out)) - {"--version"}
    shown = {option for page in PAGES for option in re.findall(OPTION, page.read_text("utf-8"))}
    assert "--no-redact" in offered
    assert offered - shown == set()
