import re

import pytest

from tensordoc.render import escaping

from helpers.builders import MARKDOWN, write_gguf

NOT_THE_WEB = [
    "ms-msdt:/id",
    "smb://h.invalid/s",
    "//h.invalid/s",
    "mailto:a@h.invalid",
    "http:h",
    "../up",
    "SMB://h",
]
KEYS = ["general.name", "general.author", "general.url", "general.license.link", "general.source.url"]


def targets(page):
    return [target for target in re.findall(r'<a [^>]*href="([^"]*)"', page) if not target.startswith("#")]


@pytest.mark.parametrize("target", NOT_THE_WEB)
def test_only_web_addresses_become_links(tmp_path, run, target):
    description = f"[a]({target}) <{target}> [b] [c](HTTPS://h.invalid/docs)\n\n[b]: {target}"
    metadata = {"general.description": description, "general.license": "mit", **dict.fromkeys(KEYS, target)}
    path = write_gguf(tmp_path / "m.gguf", metadata=metadata)
    assert targets(run(path, "--html").out) == ["HTTPS://h.invalid/docs"]
    assert targets(MARKDOWN.render(run(path, "--markdown").out)) == []
    in_card = targets(MARKDOWN.render(run("card", path).out))
    assert [each for each in in_card if not each.startswith("https://")] == ["m.gguf"]


def test_a_files_name_is_never_taken_for_a_scheme(tmp_path, run):
    path = write_gguf(tmp_path / "ms-msdt:m.gguf")
    assert "ms-msdt%3Am.gguf" in targets(MARKDOWN.render(run("card", path).out))


@pytest.mark.parametrize("escape", [escaping.markdown, escaping.markdown_for_pagers])
def test_a_mail_address_is_set_as_code_so_that_github_does_not_link_it(escape):
    assert escape("Jo <jo_a_b@h.invalid>, mAP@0.5") == r"Jo \<`jo_a_b@h.invalid`\>, mAP@0.5"
